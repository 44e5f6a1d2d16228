import type { Notice } from '../record/notice.js';
import type { Entry } from '../record/types.js';
import { ecsEntry, ecsNotice } from './siem/ecs.js';
import { ocsfEntry, ocsfNotice } from './siem/ocsf.js';

export const TEXT_ENCODING_NAMES = ['json', 'ocsf', 'ecs'] as const;

/** Each gives one line of JSON. */
export interface TextEncoding {
  entry(entry: Entry): string;
  notice(notice: Notice): string;
}

const asJson = (entry: (entry: Entry) => object, notice: (notice: Notice) => object): TextEncoding => ({
  entry: (given) => JSON.stringify(entry(given)),
  notice: (given) => JSON.stringify(notice(given)),
});

export const TEXT_ENCODINGS: Record<(typeof TEXT_ENCODING_NAMES)[number], TextEncoding> = {
  json: asJson(Object, Object),
  ocsf: asJson(ocsfEntry, ocsfNotice),
  ecs: asJson(ecsEntry, ecsNotice),
};
