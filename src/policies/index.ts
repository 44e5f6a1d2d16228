export { type RedactOptions, redact } from './redact/redact.js';
export { shadow } from './shadow.js';
export { allowTools, type NeedsApproval, requireApproval } from './tools.js';
