/** The `run-requested-at` values that an object has handled. Each is handled once, so a rollback starts nothing. */
import * as z from 'zod/mini';
import { computeDigest } from '../util/digest.ts';
import { optional } from './fields.ts';

const MAX_EARLIER_REQUESTS = 100;
const DIGEST_LENGTH = 8;

export const earlierRunRequestsField = optional(
  z.array(z.string()),
  `Digests of up to ${MAX_EARLIER_REQUESTS} values that were handled before the last, which start nothing if they return.`,
);

interface RunRequestStatus {
  readonly lastHandledRunRequest?: string;
  /** Newest first. */
  readonly earlierRunRequests?: string[];
}

/** A stored format. A value can be as long as an annotation, so status has only its digest. */
const computeRequestDigest = (request: string): string => computeDigest(request).slice(0, DIGEST_LENGTH);

/** Returns `request`, unless `status` records it as handled. */
export function getPendingRunRequest(
  request: string | undefined,
  { lastHandledRunRequest, earlierRunRequests }: RunRequestStatus = {},
): string | undefined {
  if (request === undefined || request === lastHandledRunRequest) return undefined;
  return earlierRunRequests?.includes(computeRequestDigest(request)) ? undefined : request;
}

/** The status fields after `request` is handled. They are unchanged if it is undefined or not pending. */
export function recordRunRequest(
  request: string | undefined,
  status: RunRequestStatus = {},
): RunRequestStatus {
  const { lastHandledRunRequest, earlierRunRequests } = status;
  if (getPendingRunRequest(request, status) === undefined)
    return { lastHandledRunRequest, earlierRunRequests };
  if (lastHandledRunRequest === undefined) return { lastHandledRunRequest: request, earlierRunRequests };
  const digests = [computeRequestDigest(lastHandledRunRequest), ...(earlierRunRequests ?? [])];
  return { lastHandledRunRequest: request, earlierRunRequests: digests.slice(0, MAX_EARLIER_REQUESTS) };
}
