import type { Notice } from '../record/notice.js';
import { AvroSchema } from './avro-schema.js';
import { NOTICE_HISTORY, NOTICE_SCHEMA } from './schemas.generated.js';

export const NOTICE = new AvroSchema(NOTICE_SCHEMA, NOTICE_HISTORY);

/** In Avro's single-object encoding. */
export const encodeNotice = (notice: Notice): Buffer => Buffer.concat([NOTICE.header, NOTICE.type.toBuffer(notice)]);
