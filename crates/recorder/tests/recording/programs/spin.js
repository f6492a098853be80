function spin(steps) {
  let x = 1;
  for (let i = 0; i < steps; i++) x = Math.imul(x ^ (x >>> 15), 0x2c1b3c6d) + 1;
  return x;
}

function work() {
  // Start-up takes much longer on some machines, and must stay a small share on all.
  const end = Math.max(800000, 6 * process.cpuUsage().user);
  while (process.cpuUsage().user < end) spin(5000000);
}

work();
