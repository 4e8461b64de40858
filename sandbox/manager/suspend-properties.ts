/** The properties of a task of type `suspend`. */
import type { Properties } from './database.ts';
import { formatManagerDuration, parseManagerDuration } from './schedule.ts';
import { parseType } from './task-wire.ts';
import type { SimulatedVersion } from './version.ts';
import { createInternalError, GoStructReader, quote } from './wire.ts';

export interface SuspendOptions {
  /** The task type that keeps running, or the empty string. */
  readonly allowedType: string;
  readonly policy: string;
  readonly discardsProgress: boolean;
  /** Milliseconds until Manager's own resume. With 0 there is none. */
  readonly duration: number;
  readonly startsInterrupted: boolean;
}

/** Versions before 3.6 ignore `text`. */
export function parseAllowedType(text: string | null | undefined, managerVersion: SimulatedVersion): string {
  if (!text || !managerVersion.isAtLeast('3.6')) return '';
  if (['suspend', 'healthcheck'].includes(parseType(text, managerVersion)))
    throw createInternalError(`allowed task type cannot be ${quote(text)}`);
  return text;
}

export function parseSuspendProperties(
  properties: Properties | null | undefined,
  managerVersion: SimulatedVersion,
): SuspendOptions & { readonly resumes: boolean } {
  const fields = new GoStructReader('SuspendProperties', properties);
  const duration = parseManagerDuration(fields.getString('duration', 'duration.Duration'));
  const startsInterrupted = fields.getBool('start_tasks') ?? false;
  if (startsInterrupted && duration === 0)
    throw createInternalError("can't use startTasks without a duration");
  return {
    resumes: fields.getBool('resume') ?? false,
    duration,
    startsInterrupted,
    allowedType: parseAllowedType(fields.getString('allow_task_type'), managerVersion),
    policy: (managerVersion.isAtLeast('3.8') && fields.getString('suspend_policy')) || '',
    discardsProgress: managerVersion.isAtLeast('3.8') && fields.getBool('no_continue') === true,
  };
}

export function serializeResumeProperties(
  options: SuspendOptions,
  managerVersion: SimulatedVersion,
): Properties {
  return {
    resume: true,
    duration: formatManagerDuration(options.duration),
    start_tasks: options.startsInterrupted,
    ...(managerVersion.isAtLeast('3.6') && { allow_task_type: options.allowedType }),
    ...(managerVersion.isAtLeast('3.8') && {
      suspend_policy: options.policy,
      no_continue: options.discardsProgress,
    }),
  };
}
