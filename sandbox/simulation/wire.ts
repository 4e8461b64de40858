/** As much of Manager's JSON as the scenario reads. It shares nothing with the controller's client. */
import type { ManagerSimulator } from '../manager/simulator.ts';

export interface WireCluster {
  readonly id: string;
  readonly name: string;
  readonly host: string;
  readonly port?: number;
  readonly auth_token?: string;
  readonly labels?: Readonly<Record<string, string>> | null;
  readonly username?: string;
  readonly password?: string;
}

export interface WireTask {
  readonly id: string;
  readonly type: string;
  readonly name: string;
  readonly enabled?: boolean;
  readonly status: string;
  readonly next_activation?: string | null;
  /** Above zero while a retry is pending. */
  readonly retry?: number;
  readonly labels?: Readonly<Record<string, string>> | null;
  readonly schedule: { readonly cron?: string; readonly num_retries?: number };
  readonly properties: Readonly<Record<string, unknown>> & { readonly retention?: number };
}

/** A label and a property that are added manually, and that no source can express. */
export const MANUAL_LABEL = 'team';
export const MANUAL_PROPERTY = 'note';
/** The value with which a cluster's token is manually overwritten. */
export const MANUAL_TOKEN = 'by-hand';

export const OWNER_LABEL = 'manager-controller.io/owner';
export const SUSPENSION_END_LABEL = 'manager-controller.io/suspension-until';
export const OPERATOR_OWNER_LABEL = 'scylla-operator.scylladb.com/owner-uid';
export const OPERATOR_HASH_LABEL = 'scylla-operator.scylladb.com/managed-hash';
/** Operator 1.17 does not record a task's owner, so the scenario stores it in a label that the controller ignores. */
export const WRITTEN_FOR_LABEL = 'simulation/written-for';

export const getOwnerUid = ({ labels }: WireCluster | WireTask): string | undefined =>
  labels?.[OWNER_LABEL]?.split('/')[3] ?? labels?.[WRITTEN_FOR_LABEL];

/** Whether operator 1.18 was the last to label it. */
export const isOperatorOwned = (entity: WireCluster | WireTask): boolean =>
  entity.labels?.[OPERATOR_OWNER_LABEL] !== undefined && getOwnerUid(entity) === undefined;

/** Only operator 1.17 has labelled it. */
export const isInherited = ({ labels }: WireCluster | WireTask): boolean =>
  labels?.[WRITTEN_FOR_LABEL] !== undefined && labels[OWNER_LABEL] === undefined;

/** A restore of tables that has begun and not succeeded, so that views may still be dropped. */
export const isUnfinished = ({ properties, status }: WireTask): boolean =>
  properties.restore_tables === true && status !== 'NEW' && status !== 'DONE';

export const getSerial = ({ schedule }: WireTask): number | undefined => schedule.num_retries;

export const getRetentionCount = ({ properties }: WireTask): number => properties.retention ?? 3;

/** Without the second snapshot that the controller keeps, and labels, for a retention of 1. */
export const getOwnerRetentionCount = (task: WireTask): number =>
  task.labels?.['manager-controller.io/spare-retention'] && getRetentionCount(task) === 2
    ? 1
    : getRetentionCount(task);

export const isRunning = ({ status }: WireTask): boolean => status === 'RUNNING' || status === 'STOPPING';

/** The seconds by which a backup's cron is delayed to avoid a shared tag. No scenario needs a whole minute. */
export const getStartDelay = ({ labels }: WireTask): number =>
  Number(labels?.['manager-controller.io/start-delay'] ?? 0);

/** Without the seconds field that a labelled delay adds. */
export function getCronSpec(task: WireTask): string {
  const { cron = '' } = task.schedule;
  const spec = cron.startsWith('{') ? (JSON.parse(cron) as { spec: string }).spec : cron;
  const [second, ...fields] = spec.split(' ');
  return fields.length === 5 && Number(second) === getStartDelay(task) ? fields.join(' ') : spec;
}

/** `task` with the retention and the cron of the controller's last write, if that stored them in its label. */
export function getLastWrittenTask(task: WireTask): WireTask {
  const label = task.labels?.['manager-controller.io/written-settings'];
  if (label === undefined) return task;
  const { retention, schedule } = JSON.parse(label) as Pick<WireTask, 'schedule'> & {
    retention: WireTask['properties'];
  };
  return {
    ...task,
    schedule: { ...task.schedule, cron: schedule.cron },
    properties: { ...task.properties, retention: retention.retention },
  };
}

/** The cron starts no run before this time. */
export function getCronStartTime({ schedule: { cron = '' } }: WireTask): number {
  return cron.startsWith('{')
    ? Date.parse((JSON.parse(cron) as { start_date: string }).start_date)
    : -Infinity;
}

/** Names the run that the controller is restarting, by its task's ID first. */
export const RESTART_LABEL = 'manager-controller.io/restart-pending';
const PARKED_CRON_LABEL = 'manager-controller.io/parked-cron';

/** A task whose cron is 30 February never runs, so it counts as disabled, with the cron in its label. */
export function unparkTask(task: WireTask): WireTask {
  const cron = task.labels?.[PARKED_CRON_LABEL];
  if (cron === undefined || getCronSpec(task) !== '0 0 30 2 *') return task;
  return { ...task, enabled: false, schedule: { ...task.schedule, cron } };
}

export const listManagerClusters = (manager: ManagerSimulator): WireCluster[] =>
  manager.call('GET', '/clusters') as WireCluster[];

export function listStoredTasks(manager: ManagerSimulator, { id }: WireCluster): WireTask[] {
  const tasks = manager.call('GET', `/cluster/${id}/tasks?all=true`) as WireTask[] | null;
  return (tasks ?? []).filter(({ type }) => type !== 'healthcheck' && type !== 'suspend');
}

export const listManagerTasks = (manager: ManagerSimulator, cluster: WireCluster): WireTask[] =>
  listStoredTasks(manager, cluster).map(unparkTask);
