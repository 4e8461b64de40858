/** The result of one check of `doctor`. */
import { hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import type { PlanSettings } from '../../observer/settings.ts';
import type { Clock } from '../../util/clock.ts';
import { formatTruncatedList } from '../../util/format.ts';
import { getErrorMessage } from '../../util/text.ts';

/** `reason` is a stable identifier for scripts. */
export type Finding = { readonly reason: string; readonly message: string } & (
  | { readonly result: 'pass' | 'skip'; readonly remedy?: undefined }
  | { readonly result: 'warn' | 'fail'; readonly remedy: string }
);

export type CheckResult = Finding & {
  readonly check: string;
  /** Undefined for a check of the installation. */
  readonly cluster?: string;
};

export interface CheckContext {
  /** The API server that stores the watched objects. */
  readonly watched: Clientset;
  /** The API server on which the daemon runs. */
  readonly local: Clientset;
  readonly settings: PlanSettings;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

export const buildPass = (message: string): Finding => ({ result: 'pass', reason: 'OK', message });

export const buildSkip = (reason: string, message: string): Finding => ({ result: 'skip', reason, message });

export function buildWarning(reason: string, message: string, remedy: string): Finding {
  return { result: 'warn', reason, message, remedy };
}

export function buildFailure(reason: string, message: string, remedy: string): Finding {
  return { result: 'fail', reason, message, remedy };
}

export const withDefaultPass = (findings: Finding[], message: string): Finding[] =>
  findings.length > 0 ? findings : [buildPass(message)];

const MAX_LISTED_ITEMS = 5;

export function formatList(items: readonly string[], separator = ', '): string {
  return formatTruncatedList(items, MAX_LISTED_ITEMS, separator);
}

/** Never throws unless `signal` aborts. A 403 from Kubernetes skips the check, and any other error fails it. */
export async function runCheck(
  check: string,
  signal: AbortSignal,
  evaluate: () => Finding | Finding[] | Promise<Finding | Finding[]>,
): Promise<CheckResult[]> {
  const findings = await Promise.try(evaluate).catch((error: unknown) => {
    signal.throwIfAborted();
    return hasStatusCode(error, 403)
      ? buildSkip('Forbidden', `you lack a permission for this check: ${error.message}`)
      : buildFailure('CheckFailed', getErrorMessage(error), 'Fix that error, and run doctor again.');
  });
  return [findings].flat().map((finding) => ({ check, ...finding }));
}
