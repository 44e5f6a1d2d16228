import type { Notice } from '../record/notice.js';
import { AvroSchema } from './avro-schema.js';

export const NOTICE = new AvroSchema('notice.avsc');

/** In Avro's single-object encoding. */
export const encodeNotice = (notice: Notice): Buffer => Buffer.concat([NOTICE.header, NOTICE.type.toBuffer(notice)]);
