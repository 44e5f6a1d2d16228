import { z } from 'zod';

const PERIOD = /^(\d{1,5})(s|h|d|mo|y)$/;
const UNIT_MS: Record<string, number> = { s: 1000, h: 3_600_000, d: 86_400_000 };

export const periodSchema = z.string().regex(PERIOD, 'give a period such as 400d, 6mo or 7y');

/** Months and years are those of the calendar, in UTC. A day that the last month lacks runs over into the next. */
export function endOf(period: string, start: number): number {
  const [, amount, unit = ''] = PERIOD.exec(period) ?? [];
  if (unit in UNIT_MS) return start + Number(amount) * (UNIT_MS[unit] as number);
  const date = new Date(start);
  return date.setUTCMonth(date.getUTCMonth() + Number(amount) * (unit === 'y' ? 12 : 1));
}

/** The latest end of any of these periods. */
export const lastEndOf = (periods: Iterable<string>, start: number): number =>
  Math.max(...[...new Set(periods)].map((period) => endOf(period, start)));

/** Months differ in length, so it tries each of a leap cycle, and its answer is the same on every day. */
export function isShorter(period: string, other: string): boolean {
  const starts = Array.from({ length: 48 }, (_, month) => Date.UTC(2024, month));
  return starts.some((start) => endOf(period, start) < endOf(other, start));
}
