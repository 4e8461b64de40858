/** Converts the daemon's flags into clients and settings, and runs it. Each option group completes its own flags. */
import { Registry } from '@prometheus-io/client';
import { KIND_TRAITS, SOURCE_KINDS } from '../../kinds/registry.ts';
import { createIdentity, LeaseLostError } from '../../leaderelection/elector.ts';
import type { ControllerSettings } from '../../observer/settings.ts';
import { onAbort, runErrorGroup } from '../../util/clock.ts';
import type { Logger } from '../../util/log.ts';
import { getErrorMessage } from '../../util/text.ts';
import { SECOND } from '../../util/time.ts';
import { VERSION } from '../../util/version.ts';
import { CommandError, type CommandInvocation, type Io } from '../command.ts';
import { type FlagValues, maskUrl } from '../flag.ts';
import {
  kubernetesOptions,
  type KubeTargets,
  loggingOptions,
  managerOptions,
  type ManagerTarget,
} from '../options/connection.ts';
import {
  type ElectionConfig,
  electionOptions,
  findNamespace,
  type ServingConfig,
  servingOptions,
  syncOptions,
} from '../options/daemon.ts';
import { CONTROLLER_DESCRIPTORS, planOptions } from '../options/plan.ts';
import { daemonFlags } from './command.ts';
import { createDaemon, waitForShutdown } from './create-daemon.ts';
import { createStepRunner, installCrds, installWebhook, openServers, type StepRunner } from './startup.ts';

interface CompletedOptions {
  readonly kube: KubeTargets;
  readonly manager: ManagerTarget;
  readonly settings: ControllerSettings;
  readonly election: ElectionConfig | undefined;
  readonly serving: ServingConfig;
  readonly installCrds: boolean;
}

export function completeSettings(
  values: FlagValues<typeof daemonFlags>,
  namespace: string,
  remoteServer: string | undefined,
): ControllerSettings {
  const managerWriteTimeout = values['manager-write-timeout'];
  return syncOptions.complete(
    values,
    planOptions.complete(values, {
      kinds: SOURCE_KINDS,
      traits: KIND_TRAITS,
      namespace,
      remoteServer,
      managerWriteTimeout,
    }),
  );
}

/** Reads files and builds transports, but sends nothing. */
async function completeDaemonOptions(
  values: FlagValues<typeof daemonFlags>,
  { env, clock, log, step: runStep }: Pick<Io, 'env' | 'clock'> & { log: Logger; step: StepRunner },
): Promise<CompletedOptions> {
  const namespace = await runStep('find the namespace', () => findNamespace(values.namespace, env));
  const kube = await runStep('load the Kubernetes credentials', () =>
    kubernetesOptions.complete(values, { env, clock, log }),
  );
  const manager = await runStep('set up the Manager client', () =>
    managerOptions.complete(values, { env, clock, log }),
  );
  const settings = completeSettings(values, namespace, kube.remote?.server);
  return {
    kube,
    manager,
    settings,
    election: electionOptions.complete(values, settings.shard),
    serving: servingOptions.complete(values, settings),
    installCrds: values['install-crds'],
  };
}

type DaemonInvocation = CommandInvocation<typeof daemonFlags>;

/** Under scylla-operator's manifests a pod is killed 10 s after SIGTERM, so shutdown must end before that. */
const SHUTDOWN_TIMEOUT = 8 * SECOND;
/** The code with which scylla-operator's controller exits when it loses the Lease. */
const LEASE_LOST_EXIT_CODE = 255;

function logStartup({ flagSources, args, warnings }: DaemonInvocation, log: Logger): void {
  log.info('Starting manager-controller', { version: VERSION, node: process.versions.node });
  const texts = new Map(Object.entries(flagSources).map(([name, { text }]) => [name, text]));
  const flags = Object.entries<{ default?: string; help: string }>(daemonFlags);
  log.info('Flags', Object.fromEntries(flags.map(([name, flag]) => [name, texts.get(name) ?? flag.default])));
  for (const warning of warnings) log.warn(warning);
  if (args.length > 0) log.warn('Ignoring unexpected arguments', { arguments: args.map(maskUrl).join(' ') });
}

async function runDaemon(
  { flags }: DaemonInvocation,
  { env, clock, signal }: Io,
  log: Logger,
): Promise<void> {
  const runStep = createStepRunner(clock, log);
  const options = await completeDaemonOptions(flags, { env, clock, log, step: runStep });
  const { kube, manager, serving } = options;
  try {
    const registry = new Registry();
    const random = Math.random;
    const daemon = createDaemon({
      ...options,
      controllerDescriptors: CONTROLLER_DESCRIPTORS,
      identity: createIdentity(),
      registry,
      clock,
      random,
      log,
    });
    const servers = await openServers(serving, {
      daemon,
      settings: options.settings,
      registry,
      clock,
      log,
      step: runStep,
    });
    const context = { clientset: daemon.watched, clock, random, log };
    const { certDir, registration } = serving.webhook ?? {};
    await runErrorGroup(signal, [
      ...servers,
      async (signal) => {
        if (options.installCrds) await runStep('install the CRDs', () => installCrds(context, signal));
        if (certDir && registration) {
          await runStep('register the webhook', () => installWebhook(context, certDir, registration, signal));
        }
        if (!options.election)
          log.warn('Leader election is off: make sure that no other controller is running');
        await daemon.run(signal);
      },
    ]);
  } finally {
    for (const target of [kube.local, kube.remote, manager]) target?.transport.close();
  }
}

export async function run(invocation: DaemonInvocation, io: Io): Promise<number> {
  const log = loggingOptions.complete(invocation.flags, io);
  logStartup(invocation, log);
  const removeAbortListener = onAbort(io.signal, () =>
    log.info('Shutting down', { reason: getErrorMessage(io.signal.reason) }),
  );
  try {
    if (!(await waitForShutdown(io.clock, SHUTDOWN_TIMEOUT, io.signal, runDaemon(invocation, io, log)))) {
      log.warn('Timed out waiting for a graceful shutdown');
    }
  } catch (error) {
    if (error instanceof LeaseLostError) throw new CommandError([error.message], LEASE_LOST_EXIT_CODE);
    if (!io.signal.aborted) throw error;
    log.info('Interrupted', { error: getErrorMessage(error) });
  } finally {
    removeAbortListener();
  }
  log.info('Stopped');
  return 0;
}
