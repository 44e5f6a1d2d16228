import { checkVerdict, hostError } from '../intercept/checked-verdict.js';
import { contentFree } from '../intercept/host-error.js';
import { registrationOf } from '../intercept/registration.js';
import { asShadow, triedBy } from '../intercept/shadow.js';
import { allow, type Interceptor } from '../intercept/verdict.js';

/**
 * Tries a policy without enforcing it. The record tells what it would have done. Whatever it answers or throws counts
 * as an allow, and it holds back no stream. Throws `ConfigError`.
 */
export function shadow(given: Interceptor): Interceptor {
  const { interceptor, points } = registrationOf(given, undefined, 'shadow');
  const trial: Interceptor = {
    points: [...points],
    // Our emitter calls the tried policy directly, so that even a timeout is an allow. This serves all other callers.
    async intercept(context) {
      if (!points.has(context.interception_point)) return allow();
      try {
        return asShadow(checkVerdict(await interceptor.intercept(context)).recorded);
      } catch (error) {
        return asShadow(hostError('interceptor_failed', contentFree(error)).recorded);
      }
    },
    cleanPrefix: (text) => text.length,
    settledPrefix: (text) => text.length,
  };
  triedBy.set(trial, interceptor);
  return trial;
}
