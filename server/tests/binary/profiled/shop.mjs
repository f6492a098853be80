// Every kind of function spends some time, under a name that a minifier changes or drops. 🛒
function spin(seed) {
  for (let turn = 0; turn < 150000; turn++) seed = (seed * 31 + turn) % 65521;
  return seed;
}

class Basket {
  constructor(size) {
    this.size = spin(size);
    this.onChange = (item) => spin(item) + 1;
  }
  static fromCatalogue(size) {
    return new Basket(spin(size));
  }
  get weight() {
    return spin(this.size) + 2;
  }
  #discount(rate) {
    return spin(rate) + 3;
  }
  total(rate) {
    return this.#discount(spin(rate));
  }
  *items() {
    yield spin(this.size);
  }
}

const addTax = (price, rate) => spin(price) * spin(rate);
const halve = price => spin(price) / spin(2);
const roundPrice = function (price) {
  return spin(price) + spin(4);
};
const till = {
  openDrawer(code) {
    return spin(code) + 5;
  },
  printReceipt: (code) => spin(code) + 6,
};

async function checkStock(item) {
  return spin(item) + spin(await item);
}

function calledOnce(prices) {
  let sum = 0;
  for (const price of prices) sum += spin(price);
  return sum + prices.map((price) => spin(price) + 7).length;
}

async function main() {
  for (let round = 0; round < 8; round++) {
    const basket = Basket.fromCatalogue(round);
    const prices = [basket.weight, basket.total(1), basket.onChange(2), ...basket.items()];
    globalThis.results = [addTax, halve, roundPrice].map(function apply(step) {
      return spin(step(round, 1));
    });
    globalThis.results.push(till.openDrawer(1), till.printReceipt(2), await checkStock(3));
    globalThis.results.push(calledOnce(prices));
  }
}

main();
