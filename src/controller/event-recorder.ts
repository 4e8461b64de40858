/** Every Event is also a log line, since Events are best effort and expire. */
import { EVENT_REASONS, type EventReason } from '../api/event-reasons.ts';
import type { EventRecorder, KubeObject } from '../clientset/types.ts';
import { sanitizeStatusText } from '../status/conditions.ts';
import type { Logger } from '../util/log.ts';

interface EventRecorderOptions {
  readonly recorder: EventRecorder;
  readonly localRecorder: EventRecorder;
  readonly getStateConfigMap: () => KubeObject | undefined;
  readonly log: Logger;
}

/** Without an object, the Event goes on the state ConfigMap. */
export type RecordEvent = (object: KubeObject | undefined, reason: EventReason, message: string) => void;

export function createEventRecorder({
  recorder,
  localRecorder,
  getStateConfigMap,
  log,
}: EventRecorderOptions): RecordEvent {
  return (object, reason, message) => {
    const { type } = EVENT_REASONS[reason];
    const name =
      object && [object.kind, object.metadata.namespace, object.metadata.name].filter(Boolean).join('/');
    log[type === 'Warning' ? 'warn' : 'info'](message, { reason, object: name });
    const target = object ?? getStateConfigMap();
    if (target) (object ? recorder : localRecorder).record(target, type, reason, sanitizeStatusText(message));
  };
}
