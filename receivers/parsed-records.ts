import type { Parsed } from '../src/formats/json-stream.js';
import type { Arrival, Intake } from '../src/pipeline/contracts.js';

/** The arrival for what was parsed from lines of text. What was no JSON object is refused here, at once. */
export function arrivalOf(objects: readonly Parsed[], placeOfLine: (line: number) => string, intake: Intake): Arrival {
  const records: unknown[] = [];
  const lines: number[] = [];
  for (const parsed of objects) {
    if (parsed.problem !== undefined) intake.refuse(placeOfLine(parsed.line), parsed.problem);
    else {
      records.push(parsed.value);
      lines.push(parsed.line);
    }
  }
  return { records, placeOf: (index) => placeOfLine(lines[index] as number) };
}
