/** The errors of the Kubernetes API, and the reading of response bodies within a size limit. */
import { STATUS_CODES } from 'node:http';
import { type JsonObject, parseJsonObject } from '../util/json.ts';
import { explainBadRequest } from '../util/scheme-mismatch.ts';
import { readResponseText } from '../util/text-file.ts';
import type { KubeObject, ObjectName, ResourceClient, TransportResponse } from './types.ts';

/** The body of an error response from the API server. */
export interface ApiStatus {
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: { readonly name?: string };
}

/** An error response from the API server, or from a proxy in front of it. */
export class ApiError extends Error {
  readonly code: number;
  /** Distinguishes Conflict from AlreadyExists, which share 409. Empty if the body was not a `Status`. */
  readonly reason: string;
  readonly details: ApiStatus['details'];

  constructor(operation: string, code: number, status: ApiStatus) {
    super(`${operation}: ${status.message ?? 'no message'} (HTTP ${code})`);
    this.code = code;
    this.reason = status.reason ?? '';
    this.details = status.details;
  }
}

export function hasStatusCode(error: unknown, ...codes: readonly number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/**
 * An unserved resource type also returns 404, so only a 404 whose details name the object proves that it does not
 * exist.
 */
export function isNotFound(error: unknown, name: string): boolean {
  return hasStatusCode(error, 404) && error.details?.name === name;
}

/** Returns undefined if `isNotFound` holds for the error. Any other failure throws. */
export function getIfExists<T extends KubeObject>(
  client: Pick<ResourceClient<T>, 'get'>,
  object: ObjectName,
  signal: AbortSignal,
): Promise<T | undefined> {
  return client.get(object, { signal }).catch((error: unknown) => {
    if (isNotFound(error, object.name)) return undefined;
    throw error;
  });
}

/** The limit for one response, which may be a whole list: half of V8's maximum string length. */
export const MAX_RESPONSE_BYTES = 256 * 2 ** 20;
/** The limit for an error response. A longer one is reported by its HTTP status alone. */
export const MAX_STATUS_BYTES = 2 ** 20;

export async function readJsonBody(
  { body }: TransportResponse,
  limit = MAX_RESPONSE_BYTES,
): Promise<JsonObject> {
  const object = parseJsonObject(await readResponseText(body, limit));
  if (!object) throw new Error('the response is not a JSON object');
  return object;
}

/** A body that is not a `Status` is left out: a proxy's error page may repeat the request's headers. */
export async function readStatusError(operation: string, response: TransportResponse): Promise<ApiError> {
  const text = await readResponseText(response.body, MAX_STATUS_BYTES).catch(() => '');
  const body = parseJsonObject(text);
  const message = explainBadRequest(text) ?? STATUS_CODES[response.status];
  const status: ApiStatus = body?.kind === 'Status' ? body : { message };
  return new ApiError(operation, response.status, status);
}
