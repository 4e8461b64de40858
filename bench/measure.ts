/** Runs the chosen scenarios, smallest fleet first. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../src/util/time.ts';
import { DaemonProcess } from './daemon.ts';
import { BenchmarkFleet } from './fleet.ts';
import { ManagerProcess } from './manager.ts';
import { computeMedians, measureMedians } from './median.ts';
import type { BenchmarkOptions } from './options.ts';
import { type CommandResults, measureCommands } from './scenarios/commands.ts';
import type { BenchmarkContext } from './scenarios/context.ts';
import { type EditLatency, type HangLatency, measureEdits, measureHang } from './scenarios/edits.ts';
import {
  computeClockSpeed,
  ENDURANCE_FLAGS,
  type EnduranceMeasurements,
  measureEndurance,
} from './scenarios/endurance.ts';
import { measurePolicy, type PolicyMeasurements } from './scenarios/policy.ts';
import { measureRuns, type RunMeasurements } from './scenarios/runs.ts';
import { measureStart, type StartMeasurements } from './scenarios/start.ts';
import type { BenchmarkSubject } from './subject.ts';

/** The measurements of one program. The records are keyed by fleet size. */
export interface BenchmarkMeasurements {
  /** The medians of `startRuns`. */
  readonly start: Record<number, StartMeasurements>;
  readonly startRuns: Record<number, readonly StartMeasurements[]>;
  readonly edits: Record<number, EditLatency>;
  readonly editsWhilePolling: Record<number, EditLatency>;
  stall?: { readonly clusters: number; readonly worstMs: number };
  hang?: HangLatency;
  runs?: RunMeasurements;
  secrets?: { readonly withoutMiB: number; readonly withMiB: number };
  endurance?: EnduranceMeasurements;
  policy?: PolicyMeasurements;
  readonly commands: CommandResults;
}

/**
 * The fleet size for which the targets are defined. scylla-operator never starts with a larger fleet, since its cost is
 * quadratic in the fleet size.
 */
export const REFERENCE_SIZE = 1000;
/** At this size, memory is almost all baseline usage, so the cost of unrelated Secrets is visible. */
export const SMALL_FLEET = 10;
/** Keeps 100 clusters or more at the default limit of 100 polls a second. */
const CONSTANT_POLLING = '--poll-interval=1s';

export const createEmptyMeasurements = (): BenchmarkMeasurements => ({
  start: {},
  startRuns: {},
  edits: {},
  editsWhilePolling: {},
  commands: {},
});

export interface BenchmarkTrial {
  readonly subject: BenchmarkSubject;
  readonly figures: BenchmarkMeasurements;
}

interface BenchmarkSession {
  readonly fleet: BenchmarkFleet;
  readonly manager: ManagerProcess;
  readonly subject: BenchmarkSubject;
  readonly outputDirectory: string;
}

function withDaemon<T>(
  { fleet, manager, subject, outputDirectory: out }: BenchmarkSession,
  { name, flags = [], probeSpeed }: { name: string; flags?: readonly string[]; probeSpeed?: number },
  callback: (context: BenchmarkContext) => Promise<T>,
): Promise<T> {
  const label = `${subject.name}-${fleet.size}-${name}`;
  console.error(`Running ${label}`);
  const command = subject.buildCommand(fleet.api, manager.url);
  return DaemonProcess.use(
    { command: { ...command, args: [...command.args, ...flags] }, outputDirectory: out, label, probeSpeed },
    (daemon) => callback({ fleet, manager, daemon }),
  );
}

async function withFreshSession<T>(
  fleet: BenchmarkFleet,
  subject: BenchmarkSubject,
  { out }: BenchmarkOptions,
  callback: (session: BenchmarkSession) => Promise<T>,
): Promise<T> {
  await fleet.reset();
  return ManagerProcess.use(fleet.size, (manager) =>
    callback({ fleet, manager, subject, outputDirectory: out }),
  );
}

/** Restarts the controller against a populated Manager, and waits until it has read every cluster once. */
async function withRestartedDaemon<T>(
  session: BenchmarkSession,
  launchOptions: Parameters<typeof withDaemon>[1],
  callback: (context: BenchmarkContext) => Promise<T>,
): Promise<T> {
  const { fleet, manager } = session;
  await fleet.deleteLease();
  const before = (await manager.getStats()).requests;
  return withDaemon(session, launchOptions, async (context) => {
    let requestCount = 0;
    while (requestCount <= fleet.size) {
      await sleep(SECOND / 2);
      requestCount = (await manager.getStats()).requests - before;
      context.daemon.assertRunning();
    }
    // The initial reconciles share the queue with the edits, and `requestCount` includes the polls that overlap them.
    await measureEdits(context, 1);
    return callback(context);
  });
}

/**
 * scylla-operator never polls Manager, so its memory does not grow after the last status. Without its rate limit, only
 * its first start is measured.
 */
function getSubjectOptions(options: BenchmarkOptions, { name }: BenchmarkSubject): BenchmarkOptions {
  if (name === 'ours') return options;
  const scenarios =
    name === 'unlimited'
      ? new Set([...options.scenarios].filter((item) => item === 'start'))
      : options.scenarios;
  return { ...options, scenarios, linger: 0 };
}

function addStart(measurements: BenchmarkMeasurements, size: number, start: StartMeasurements): void {
  const runs = [...(measurements.startRuns[size] ?? []), start];
  measurements.startRuns[size] = runs;
  measurements.start[size] = computeMedians(runs);
}

/**
 * Runs all but the last of the `--repeat` starts. The programs alternate, so that a period of high load affects both.
 */
async function repeatStarts(
  fleet: BenchmarkFleet,
  trials: readonly BenchmarkTrial[],
  options: BenchmarkOptions,
): Promise<void> {
  const { scenarios, sizes, repeat } = options;
  if (!scenarios.has('start') || !sizes.includes(fleet.size)) return;
  for (let run = 1; run < repeat; run++) {
    for (const { subject, figures: measurements } of trials) {
      if (!getRequiredSizes(options, subject).includes(fleet.size)) continue;
      const { linger } = getSubjectOptions(options, subject);
      const start = await withFreshSession(fleet, subject, options, (session) =>
        withDaemon(session, { name: `start-${run}` }, (context) => measureStart(context, linger)),
      );
      addStart(measurements, fleet.size, start);
    }
  }
}

async function measureSize(
  session: BenchmarkSession,
  measurements: BenchmarkMeasurements,
  options: BenchmarkOptions,
): Promise<void> {
  const { scenarios, sizes, editFleet, edits } = options;
  const { size } = session.fleet;
  const isOurs = session.subject.name === 'ours';
  const isLargest = size === sizes.at(-1);
  const measuresStart = scenarios.has('start') && sizes.includes(size);
  // The probe adds CPU and memory overhead, so it is loaded only at the largest size, unless that size has targets for
  // them.
  const isProbed = isOurs && measuresStart && isLargest && size !== SMALL_FLEET && size !== REFERENCE_SIZE;
  const measuresEdits = scenarios.has('edits') && size >= editFleet;

  await withDaemon(session, { name: 'start', probeSpeed: isProbed ? 1 : undefined }, async (context) => {
    const start = await measureStart(context, measuresStart ? options.linger : 0);
    if (measuresStart) addStart(measurements, size, start);
    if (isProbed)
      measurements.stall = { clusters: size, worstMs: (await context.daemon.takeSample()).worstStallMs };
    if (measuresEdits) measurements.edits[size] = await measureEdits(context, edits);
    if (isOurs && scenarios.has('runs') && size === editFleet) measurements.runs = await measureRuns(context);
    if (scenarios.has('hang') && size === editFleet) measurements.hang = await measureHang(context);
  });
  if (isOurs && measuresEdits && size === editFleet) {
    const launchOptions = { name: 'polling', flags: [CONSTANT_POLLING] };
    measurements.editsWhilePolling[size] = await withRestartedDaemon(session, launchOptions, (context) =>
      measureEdits(context, edits),
    );
  }
  if (isOurs && isLargest && scenarios.has('endurance')) {
    const launchOptions = { name: 'endurance', flags: ENDURANCE_FLAGS, probeSpeed: computeClockSpeed(size) };
    measurements.endurance = await withRestartedDaemon(session, launchOptions, (context) =>
      measureEndurance(context, options.endurance),
    );
  }
}

async function measureSecrets(
  fleet: BenchmarkFleet,
  trials: readonly BenchmarkTrial[],
  options: BenchmarkOptions,
): Promise<void> {
  const measurePeakMiB = (subject: BenchmarkSubject, name: string): Promise<number> =>
    withFreshSession(fleet, subject, options, (session) =>
      withDaemon(
        session,
        { name },
        async (context) => (await measureStart(context, getSubjectOptions(options, subject).linger)).peakMiB,
      ),
    );
  await fleet.growTo(SMALL_FLEET);
  const baselineMiBByTrial = new Map<BenchmarkTrial, number>();
  for (const trial of trials) {
    const measuredMiB = trial.figures.start[SMALL_FLEET]?.peakMiB;
    baselineMiBByTrial.set(trial, measuredMiB ?? (await measurePeakMiB(trial.subject, 'no-secrets')));
  }
  await fleet.addUnrelatedSecrets(options.secrets);
  for (const [{ subject, figures: measurements }, withoutMiB] of baselineMiBByTrial) {
    measurements.secrets = { withoutMiB, withMiB: await measurePeakMiB(subject, 'secrets') };
  }
}

/** Needs a separate API server, since the remaining ManagerTasks would affect every other scenario. */
async function measureWithPolicy(
  fleet: BenchmarkFleet,
  subject: BenchmarkSubject,
  options: BenchmarkOptions,
): Promise<PolicyMeasurements> {
  await fleet.growTo(options.policyFleet);
  return withFreshSession(fleet, subject, options, (session) =>
    withDaemon(session, { name: 'policy' }, async (context) => {
      await measureStart(context, 0);
      return measurePolicy(context, options.linger);
    }),
  );
}

function getRequiredSizes(
  { scenarios, sizes, editFleet }: BenchmarkOptions,
  { name }: BenchmarkSubject,
): number[] {
  const needed = [
    ...(scenarios.has('start') ? sizes : []),
    ...(scenarios.has('edits') || scenarios.has('hang') || (scenarios.has('runs') && name === 'ours')
      ? [editFleet]
      : []),
    ...(scenarios.has('endurance') && name === 'ours' ? sizes.slice(-1) : []),
  ];
  return needed.filter((size) => name === 'ours' || size <= REFERENCE_SIZE);
}

/** Fills in each trial's measurements incrementally, so that a failure preserves the completed ones. */
export async function runBenchmarks(
  trials: readonly BenchmarkTrial[],
  options: BenchmarkOptions,
): Promise<void> {
  const sizes = new Set(trials.flatMap(({ subject }) => getRequiredSizes(options, subject)));
  if (sizes.size > 0) {
    await BenchmarkFleet.use(async (fleet) => {
      for (const size of [...sizes].sort((a, b) => a - b)) {
        await fleet.growTo(size);
        await repeatStarts(fleet, trials, options);
        for (const { subject, figures: measurements } of trials) {
          const subjectOptions = getSubjectOptions(options, subject);
          if (!getRequiredSizes(subjectOptions, subject).includes(size)) continue;
          await withFreshSession(fleet, subject, options, (session) =>
            measureSize(session, measurements, subjectOptions),
          );
        }
      }
    });
  }
  const ours = trials.find(({ subject }) => subject.name === 'ours');
  if (ours && options.scenarios.has('policy'))
    ours.figures.policy = await measureMedians(options.repeat, () =>
      BenchmarkFleet.use((fleet) => measureWithPolicy(fleet, ours.subject, options)),
    );
  if (ours && options.scenarios.has('commands')) await measureCommands(ours.figures.commands, options);
  const secretTrials = trials.filter(({ subject }) =>
    getSubjectOptions(options, subject).scenarios.has('secrets'),
  );
  if (secretTrials.length > 0)
    await BenchmarkFleet.use((fleet) => measureSecrets(fleet, secretTrials, options));
}
