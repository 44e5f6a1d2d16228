import { AuditUnavailable, InterceptionBlocked } from '../intercept/errors.js';
import type { InterceptionPoint } from '../record/types.js';
import { isError } from '../support/errors.js';

/** Whether the guard stopped an action, as opposed to the action failing. */
export const isStop = (error: unknown): error is Error =>
  isError(error, InterceptionBlocked) || isError(error, AuditUnavailable);

/** For a verdict that permits, but whose transform left a shape that the framework cannot take. */
export const misshapen = (point: InterceptionPoint, shape: string): TypeError =>
  new TypeError(`a transform at ${point} must leave ${shape}`);
