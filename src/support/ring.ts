/** A bounded queue that makes room by dropping its oldest item, and counts those. */
export class Ring<Item> {
  dropped = 0;
  #items: (Item | undefined)[] = [];
  #oldest = 0;

  constructor(private readonly capacity: number) {}

  get size(): number {
    return this.#items.length - this.#oldest;
  }

  get oldest(): Item | undefined {
    return this.#items[this.#oldest];
  }

  push(item: Item): void {
    this.#items.push(item);
    if (this.size <= this.capacity) return;
    this.shift();
    this.dropped++;
  }

  shift(): Item | undefined {
    if (this.size === 0) return undefined;
    const item = this.#items[this.#oldest];
    this.#items[this.#oldest++] = undefined;
    // Moving the items only when half of the list is unused keeps the cost of each shift constant.
    if (this.#oldest > this.size) [this.#items, this.#oldest] = [this.toArray(), 0];
    return item;
  }

  /** Oldest first. */
  toArray(): Item[] {
    return this.#items.slice(this.#oldest) as Item[];
  }

  takeAll(): Item[] {
    const items = this.toArray();
    [this.#items, this.#oldest] = [[], 0];
    return items;
  }
}
