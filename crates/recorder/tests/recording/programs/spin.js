function spin(steps) {
  let x = 1;
  for (let i = 0; i < steps; i++) x = Math.imul(x ^ (x >>> 15), 0x2c1b3c6d) + 1;
  return x;
}

function work() {
  while (process.cpuUsage().user < 800000) spin(5000000);
}

work();
