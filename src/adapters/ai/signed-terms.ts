/**
 * The SDK's signature covers an approval's id, and has no time in it. So the guard writes the id and the expiry of its own
 * request into the approval's id, where any replica that has the secret can read them.
 */
import { createHmac, timingSafeEqual } from 'node:crypto';
import * as sdk from 'ai';
import type { ToolCall } from '../../intercept/context.js';
import { isObject } from '../../record/json.js';
import { callText, type RequestTerms } from '../call-desk.js';
import type { GuardOptions } from '../options.js';

export interface SigningSettings {
  experimental_toolApprovalSecret?: string | Uint8Array;
  /** The SDK has no other way to choose an approval's id. */
  _internal?: { generateId?: () => string };
}

/** The first releases of version 6 take no secret. */
const CHECKS_SIGNATURES = 'InvalidToolApprovalSignatureError' in sdk;
/** What follows the SDK's own id: the request's id, its expiry in milliseconds, and the MAC. */
const TERMS = /\.([0-9a-f]{32})\.(\d{1,15})\.([0-9a-f]{32})$/;
const MAC_DIGITS = 32;

const sdkId = sdk.createIdGenerator({ prefix: 'aitxt', size: 24 });

/** The id of the call, if this is the error with which the SDK refuses a signature. */
export function callWithBadSignature(error: unknown): string | undefined {
  const isRefusal = isObject(error) && error.name === 'AI_InvalidToolApprovalSignatureError';
  return isRefusal ? String(error.toolCallId) : undefined;
}

export class SignedTerms {
  /** What the SDK's ids end with for now. */
  #ending = '';

  private constructor(
    private readonly secret: string | Uint8Array,
    private readonly options: GuardOptions,
    private readonly given: SigningSettings['_internal'],
  ) {}

  /** `undefined` if the SDK signs nothing. */
  static of(settings: SigningSettings, options: GuardOptions): SignedTerms | undefined {
    const secret = settings.experimental_toolApprovalSecret;
    return CHECKS_SIGNATURES && secret != null ? new SignedTerms(secret, options, settings._internal) : undefined;
  }

  get settings(): SigningSettings {
    const generateId = this.given?.generateId ?? sdkId;
    return { _internal: { ...this.given, generateId: () => generateId() + this.#ending } };
  }

  /**
   * The SDK makes an approval's id right after it has asked whether the call needs one. It may make an id for something
   * else in between, so every id has these terms until `clear`. They hold for this call alone.
   */
  announce(call: ToolCall<unknown>, { id, expiresAt }: RequestTerms): void {
    const expiry = String(Date.parse(expiresAt));
    this.#ending = `.${id}.${expiry}.${this.#mac(call, id, expiry)}`;
  }

  clear(): void {
    this.#ending = '';
  }

  /** The terms that a guard has written for this very call. `approvalId` and the call may be a client's invention. */
  read(call: ToolCall<unknown>, approvalId: string): RequestTerms | undefined {
    const [, id, expiry, mac] = TERMS.exec(approvalId) ?? [];
    if (!id || !expiry || !mac) return undefined;
    try {
      if (!timingSafeEqual(Buffer.from(mac), Buffer.from(this.#mac(call, id, expiry)))) return undefined;
    } catch {
      // Arguments that are no JSON have never been asked about. The call's emission denies them.
      return undefined;
    }
    return { id, expiresAt: new Date(Number(expiry)).toISOString() };
  }

  /** The SDK checks no signature of a rejection, and signs no tenant or conversation. So the terms have a MAC of their own. */
  #mac(call: ToolCall<unknown>, id: string, expiry: string): string {
    const text = `verdictlog approval terms ${id} ${expiry} ${callText(this.options, call)}`;
    return createHmac('sha256', this.secret).update(text).digest('hex').slice(0, MAC_DIGITS);
  }
}
