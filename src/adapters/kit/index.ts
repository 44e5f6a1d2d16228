/** What our adapters are made of, for covering another framework. */
export { GuardedRun, isStop, type Response, type ToolOptions } from '../guarded-run.js';
export { JsonView } from '../json-view.js';
export type { GuardOptions } from '../options.js';
export type { Piece, StreamGate, StreamOptions } from '../streaming/stream-gate.js';
