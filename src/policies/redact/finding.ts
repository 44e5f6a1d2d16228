/** One sensitive value in a text, from `start` up to `end`. */
export interface Finding {
  kind: string;
  start: number;
  end: number;
}

/** Adds what it finds to `found`, in any order. Its time is linear in the length of the text. */
export type Finder = (text: string, found: Finding[]) => void;
