/**
 * Evaluates the shipped alerts on a scrape, ignoring their `for` durations. A test checks these rules against
 * `alerts.yaml`.
 */
import type { Registry } from '@prometheus-io/client';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { type BackupHealth, BackupHealthModel } from './backup-health-model.ts';
import type { SimulationContext } from './context.ts';
import type { Replica } from './replica.ts';

export interface AlertRule {
  readonly name: string;
  readonly metric: string;
  readonly test: '== 0' | '== 1' | '> 60' | '> 120';
}

export const OVERDUE_ALERT: AlertRule = {
  name: 'ManagerBackupOverdue',
  metric: 'task_overdue',
  test: '== 1',
};
export const FAILING_ALERT: AlertRule = { name: 'ManagerTaskFailing', metric: 'task_failing', test: '== 1' };
export const HEALTH_UNKNOWN_ALERT: AlertRule = {
  name: 'ManagerTaskHealthUnknown',
  metric: 'task_health_unknown',
  test: '== 1',
};

/** Each of these alerts means that the health of all the controller's tasks is unknown. */
export const OBSERVABILITY_ALERTS: readonly AlertRule[] = [
  { name: 'ManagerClockSkewed', metric: 'manager_clock_skew_seconds', test: '> 60' },
  { name: 'ManagerUnreachable', metric: 'manager_up', test: '== 0' },
  { name: 'ManagerControllerCacheStale', metric: 'informer_staleness_seconds', test: '> 120' },
];

type Labels = Readonly<Record<string, string | number | undefined>>;

async function readMetricValues(registry: Registry, metric: string, labels: Labels = {}): Promise<number[]> {
  const { values = [] } = (await registry.getSingleMetric(`manager_controller_${metric}`)?.get()) ?? {};
  return values
    .filter((series) => Object.entries(labels).every(([name, value]) => series.labels[name] === value))
    .map(({ value }) => value);
}

export async function countFiringSeries(
  registry: Registry,
  { metric, test }: AlertRule,
  labels?: Labels,
): Promise<number> {
  const threshold = Number(test.split(' ')[1]);
  const values = await readMetricValues(registry, metric, labels);
  return values.filter((value) => (test.startsWith('>') ? Math.abs(value) > threshold : value === threshold))
    .length;
}

export const isAlertFiring = async (registry: Registry, rule: AlertRule, labels?: Labels): Promise<boolean> =>
  (await countFiringSeries(registry, rule, labels)) > 0;

/**
 * Whether an alert reports that this leader cannot determine task health. If `manager_up` is absent, that alert is
 * ManagerControllerNotSyncing.
 */
export async function isObservabilityAlertFiring(registry: Registry): Promise<boolean> {
  for (const alert of OBSERVABILITY_ALERTS) if (await isAlertFiring(registry, alert)) return true;
  return (await readMetricValues(registry, 'manager_up')).length === 0;
}

/** Rule 11: while a backup is failing or overdue, an alerting metric reports that state or unknown health. */

const SCRAPE_INTERVAL = 20 * SECOND;
/**
 * A cache may be stale for two minutes before its alert fires. One poll interval and one reconcile timeout are added.
 */
const MAX_ALERT_DELAY = 3 * MINUTE;

export class AlertOracle {
  readonly #context: SimulationContext;
  readonly #replicas: readonly Replica[];
  readonly #healthModel: BackupHealthModel;
  /** For each failing or overdue backup, since when every scrape has reported it as healthy. */
  #unreportedSince = new Map<BackupHealth, number>();

  constructor(context: SimulationContext, replicas: readonly Replica[]) {
    this.#context = context;
    this.#replicas = replicas;
    this.#healthModel = new BackupHealthModel(context);
  }

  /** True if a failing or overdue backup is not yet reported, in which case the scenario must continue. */
  get hasUnreportedBackups(): boolean {
    return this.#unreportedSince.size > 0;
  }

  start(): void {
    this.#context.clock.after(SCRAPE_INTERVAL, () => void this.#scrape().then(() => this.start()));
  }

  async #scrape(): Promise<void> {
    const context = this.#context;
    const now = context.clock.monotonic();
    const unreportedSince = new Map<BackupHealth, number>();
    for (const backup of this.#healthModel
      .evaluateBackups()
      .filter(({ failing, overdue }) => failing || overdue)) {
      const healthState = backup.overdue ? 'overdue' : 'failing';
      context.incrementCounter(`backup ${healthState}`);
      if (await this.#isReported(backup)) continue;
      const since = this.#unreportedSince.get(backup) ?? now;
      unreportedSince.set(backup, since);
      if (since === now)
        context.addTrace('oracle', `${backup.title} is ${healthState}, and no metric says so yet`);
      if (now - since > MAX_ALERT_DELAY)
        context.reportViolation(
          'an unhealthy backup shows in a metric',
          `${backup.title} is ${healthState}, and no metric says so`,
        );
    }
    this.#unreportedSince = unreportedSince;
  }

  async #isReported(backup: BackupHealth): Promise<boolean> {
    const { owner, labels, overdue } = backup;
    // Every shard reports a task whose cluster does not exist.
    const shard = this.#context.history.findLive(owner.cluster ?? owner)?.shard;
    const leaders = this.#replicas
      .filter((replica) => replica.isLeader && (shard === undefined || replica.shard === shard))
      .flatMap((replica) => replica.scrape() ?? []);
    for (const registry of leaders) {
      if (await isAlertFiring(registry, OVERDUE_ALERT, labels)) {
        if (overdue) backup.acknowledgedAt ??= this.#context.clock.monotonic();
        return true;
      }
      // The alert for a failing task does not suffice for a backup that is overdue.
      if (!overdue && (await isAlertFiring(registry, FAILING_ALERT, labels))) return true;
      if (
        (await isAlertFiring(registry, HEALTH_UNKNOWN_ALERT, labels)) ||
        (await isObservabilityAlertFiring(registry))
      )
        return true;
    }
    // With no leader, ManagerControllerNoLeader fires.
    return leaders.length === 0;
  }
}
