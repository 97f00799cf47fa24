export function sum<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}

export function greatest<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((most, item) => Math.max(most, amountOf(item)), 0);
}
