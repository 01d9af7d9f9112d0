// A scrolling list that has elements only for the rows near the screen.

const OVERSCAN = 400; // Pixels drawn above and below the screen.
const TALLEST_SHEET = 8_000_000; // Browsers cut off an element at 17 million pixels or so.
const MOST_PASSES = 6;
const END = Infinity;

/**
 * Items are ascending whole numbers. A row's height is a guess until it has been drawn, so scroll positions mean
 * little. A place in the list is `{item, offset}`: the screen's top edge is `offset` pixels below the top of `item`.
 */
export class VirtualList {
  items = [];
  /** The rows that exist, by item. */
  rows = new Map();
  #heights = new Float64Array();
  #tops = new Float64Array(1); // One more than the items: the last is the bottom of the last row.
  #lastTopIndex = 0;

  /**
   * @param scroller The element that scrolls. It holds a `.sheet`, which holds `.rows`.
   * @param guessHeight Gives a typical row's height.
   * @param buildRow Makes the element for an item.
   * @param afterDraw Is called whenever the rows have been placed.
   * @param lastTop Picks an item that can always be scrolled to the top, with blank space under the rows if need be.
   */
  constructor({ scroller, guessHeight, buildRow, afterDraw, lastTop = () => undefined }) {
    Object.assign(this, { scroller, guessHeight, buildRow, afterDraw, lastTop });
    this.sheet = scroller.querySelector(".sheet");
    this.container = scroller.querySelector(".rows");
    scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(scroller);
  }

  /** Replace the items, and go to a place: by default, the top. */
  setItems(items, place = null) {
    this.items = items;
    this.#lastTopIndex = this.indexNear(this.lastTop(items));
    this.#heights = new Float64Array(items.length).fill(Math.min(this.guessHeight(), TALLEST_SHEET / items.length));
    this.#sumHeights();
    this.rows.clear();
    this.container.replaceChildren();
    this.scrollTo(place ?? { item: items[0], offset: 0 });
  }

  /** The index of an item, or else of the last one before it, or else 0. */
  indexNear(item) {
    return lastAtOrBelow(this.items, this.items.length, item);
  }

  has(item) {
    return this.items[this.indexNear(item)] === item;
  }

  /** Where the list is scrolled to, or null if it is empty. */
  place() {
    return this.items.length === 0 ? null : this.placeRelativeTo(this.items[this.#indexAt(this.scroller.scrollTop)]);
  }

  /** The same place, measured from another item. */
  placeRelativeTo(item) {
    return { item, offset: this.scroller.scrollTop - this.#tops[this.indexNear(item)] };
  }

  /** Whether any of an item's row is on the screen. */
  isInView(item) {
    const { offset } = this.placeRelativeTo(item);
    return this.has(item) && offset < this.#heights[this.indexNear(item)] && -offset < this.scroller.clientHeight;
  }

  /** Draw the rows for the present scroll position. */
  draw() {
    const { scrollTop, clientHeight } = this.scroller;
    const isAtEnd = scrollTop > 0 && scrollTop + clientHeight >= this.#height() - 1;
    this.scrollTo(isAtEnd ? { item: this.items.at(-1), offset: END } : this.place());
  }

  scrollTo(place) {
    const anchor = this.indexNear(place?.item);
    const screenTop = () => {
      const lowest = this.#height() - this.scroller.clientHeight;
      return Math.max(0, Math.min(this.#tops[anchor] + (place?.offset ?? 0), lowest));
    };
    // Measuring moves the rows, which can bring further rows into view.
    let first = 0;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      first = this.#indexAt(screenTop() - OVERSCAN);
      const last = this.#indexAt(screenTop() + this.scroller.clientHeight + OVERSCAN);
      const items = this.items.slice(first, last + 1);
      this.#showRows(items);
      if (!this.#measureRows(items, first)) break;
    }
    this.sheet.style.height = `${this.#height()}px`;
    this.container.style.top = `${this.#tops[first]}px`;
    // Setting the position ends a smooth scroll, so leave it alone if it is right.
    if (Math.abs(this.scroller.scrollTop - screenTop()) >= 1) this.scroller.scrollTop = screenTop();
    this.afterDraw();
  }

  /** Bring an item into view: just so if it is close, and otherwise `share` of the way down the screen. */
  reveal(item, share = 1 / 3) {
    const screenHeight = this.scroller.clientHeight;
    if (!this.rows.has(item)) this.scrollTo({ item, offset: -share * screenHeight });
    const { offset } = this.placeRelativeTo(item);
    const offsetThatShowsBottom = this.#heights[this.indexNear(item)] - screenHeight;
    this.scrollTo({ item, offset: Math.min(0, Math.max(offset, offsetThatShowsBottom)) });
  }

  #height() {
    return Math.max(this.#tops.at(-1), this.#tops[this.#lastTopIndex] + this.scroller.clientHeight);
  }

  #indexAt(y) {
    return lastAtOrBelow(this.#tops, this.items.length, y);
  }

  /** Rows that stay are left in place, which keeps the focus and the reader's text selection. */
  #showRows(items) {
    const wanted = new Set(items);
    for (const [item, row] of this.rows) {
      if (wanted.has(item)) continue;
      row.remove();
      this.rows.delete(item);
    }
    let rowBelow = null;
    for (const item of items.toReversed()) {
      if (!this.rows.has(item)) this.rows.set(item, this.container.insertBefore(this.buildRow(item), rowBelow));
      rowBelow = this.rows.get(item);
    }
  }

  /** Note the rows' real heights, and tell whether any was news. */
  #measureRows(items, first) {
    const heights = items.map((item) => this.rows.get(item).getBoundingClientRect().height);
    if (heights.every((height, index) => Math.abs(height - this.#heights[first + index]) < 0.5)) return false;
    this.#heights.set(heights, first);
    this.#sumHeights();
    return true;
  }

  #sumHeights() {
    const heights = this.#heights;
    const tops = new Float64Array(heights.length + 1);
    for (let index = 0; index < heights.length; index++) tops[index + 1] = tops[index] + heights[index];
    this.#tops = tops;
  }
}

/** Binary search in the first `length` of some ascending values. It gives 0 if all are above `limit`. */
function lastAtOrBelow(values, length, limit) {
  let low = 0;
  let high = length - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (values[middle] <= limit) low = middle;
    else high = middle - 1;
  }
  return low;
}
