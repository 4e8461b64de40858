/**
 * The daemon's startup steps: opening its servers and, if enabled, installing the CRDs and the webhook configuration.
 * Every replica installs them; both writes are idempotent.
 */
import { join } from 'node:path';
import type { Registry } from '@prometheus-io/client';
import { ApiError, hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import { API_KINDS } from '../../kinds/registry.ts';
import type { PlanSettings } from '../../observer/settings.ts';
import {
  createHealthRoutes,
  type HealthCheck,
  HttpServer,
  type ListenAddress,
  type RouteTable,
} from '../../server/http-server.ts';
import {
  createEventLoopMonitor,
  createMetricsRoutes,
  registerProcessMetrics,
} from '../../server/metrics-routes.ts';
import { type Clock, type Random, type Runnable, runWithTimeout, sleep } from '../../util/clock.ts';
import type { Logger } from '../../util/log.ts';
import { computeBackoff } from '../../util/rate-limit.ts';
import { readTextFile } from '../../util/text-file.ts';
import { getErrorMessage } from '../../util/text.ts';
import { SECOND } from '../../util/time.ts';
import type { ServingConfig, WebhookRegistrationConfig } from '../options/daemon.ts';
import type { Daemon } from './create-daemon.ts';

/** Runs one named startup step. Errors are wrapped as "cannot `name`: ...". */
export type StepRunner = <T>(name: string, task: () => Promise<T>) => Promise<T>;

export function createStepRunner(clock: Clock, log: Logger): StepRunner {
  return async (name, task) => {
    const start = clock.monotonic();
    log.debug('Starting a step', { step: name });
    try {
      const result = await task();
      log.debug('Finished a step', { step: name, ms: Math.round(clock.monotonic() - start) });
      return result;
    } catch (cause) {
      throw new Error(`cannot ${name}: ${getErrorMessage(cause)}`, { cause });
    }
  };
}

const ATTEMPT_TIMEOUT = 30 * SECOND;
/**
 * The API server can return 401 or 403 for a few seconds after it starts, or when the Role is applied together with the
 * Pod.
 */
const AUTH_RETRY_TIMEOUT = 10 * SECOND;
const RETRY_BACKOFF = { base: SECOND, cap: 10 * SECOND };

/** A 409 is retryable: it means that another replica made the same write concurrently. */
const isRetryable = (error: unknown): boolean =>
  !(error instanceof ApiError) || error.code >= 500 || [408, 409, 429].includes(error.code);

/**
 * Retries `call` while the API server is unavailable or overloaded. Retries 401 and 403 for up to `AUTH_RETRY_TIMEOUT`;
 * throws other client errors immediately.
 */
export async function retryWithBackoff(
  { clock, random, log }: { clock: Clock; random: Random; log: Logger },
  signal: AbortSignal,
  call: (signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  let firstAuthErrorAt: number | undefined;
  for (let failureCount = 0; ; failureCount++) {
    try {
      await runWithTimeout(clock, ATTEMPT_TIMEOUT, signal, call);
      return;
    } catch (error) {
      firstAuthErrorAt = hasStatusCode(error, 401, 403) ? (firstAuthErrorAt ?? clock.monotonic()) : undefined;
      const isRecentAuthError =
        firstAuthErrorAt !== undefined && clock.monotonic() - firstAuthErrorAt < AUTH_RETRY_TIMEOUT;
      if (signal.aborted || !(isRetryable(error) || isRecentAuthError)) throw error;
      log.warn('Waiting for the Kubernetes API server', { error: getErrorMessage(error) });
      if (!(await sleep(clock, computeBackoff(failureCount, RETRY_BACKOFF, random), signal))) throw error;
    }
  }
}

interface InstallContext {
  readonly clientset: Clientset;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

/**
 * Skips CRDs installed by a later release. An old Pod can restart during an upgrade, or belong to a shard that is
 * upgraded later, and applying its CRDs would make Kubernetes prune the newer fields from users' objects.
 */
export async function installCrds(context: InstallContext, signal: AbortSignal): Promise<void> {
  const { buildCrds, CRDS, findNewerRelease } = await import('../../kinds/crds.ts');
  const client = context.clientset.resource(CRDS);
  for (const crd of buildCrds()) {
    const { name } = crd.metadata;
    await retryWithBackoff(context, signal, async (signal) => {
      const installed = await client.get({ name }, { signal }).catch((error: unknown) => {
        if (!hasStatusCode(error, 404)) throw error;
      });
      const release = installed && findNewerRelease(installed);
      if (release)
        return context.log.info('Kept the CustomResourceDefinition of a later release', { name, release });
      await client.apply(crd, { signal });
      context.log.info('Applied a CustomResourceDefinition', { name });
    });
  }
}

export async function installWebhook(
  context: InstallContext,
  certDir: string,
  registration: WebhookRegistrationConfig,
  signal: AbortSignal,
): Promise<void> {
  const { registerWebhook } = await import('../../server/webhook/configuration.ts');
  // A self-signed certificate is its own CA.
  const caBundle = await readTextFile(join(certDir, 'ca.crt')).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return readTextFile(join(certDir, 'tls.crt'));
  });
  const { clientset, log } = context;
  await retryWithBackoff(context, signal, (signal) =>
    registerWebhook({ clientset, kinds: API_KINDS, caBundle, ...registration }, signal),
  );
  log.info('Registered the webhook', { name: registration.name });
}

interface ServerContext {
  readonly daemon: Pick<
    Daemon,
    'getLivenessError' | 'getAcquireError' | 'listUnsyncedInformers' | 'watched' | 'local' | 'manager'
  >;
  readonly settings: PlanSettings;
  readonly registry: Registry;
  readonly clock: Clock;
  readonly log: Logger;
  readonly step: StepRunner;
}

/** Binds each enabled server and returns the runnables that serve them. No health check depends on Manager. */
export async function openServers(
  { metrics, health, webhook }: ServingConfig,
  { daemon, settings, registry, clock, log, step: runStep }: ServerContext,
): Promise<Runnable[]> {
  const runnables: Runnable[] = [];
  const startServer = (serverName: string, address: ListenAddress, routes: RouteTable): Promise<void> =>
    runStep(`serve ${serverName}`, async () => {
      const server = new HttpServer(address, routes, log);
      log.info(`Serving ${serverName}`, { address: await server.listen() });
      runnables.push((signal) => server.run(signal));
    });

  const ping: HealthCheck = () => undefined;
  const readinessChecks: Record<string, HealthCheck> = {
    ping,
    lease: () => daemon.getAcquireError(),
    informers() {
      const names = daemon.listUnsyncedInformers();
      return names.length > 0 ? `not synced: ${names.join(', ')}` : undefined;
    },
  };

  if (metrics) {
    registerProcessMetrics(registry);
    runnables.push(createEventLoopMonitor(registry, clock));
    await startServer('metrics', metrics, createMetricsRoutes(registry));
  }
  if (webhook) {
    await runStep('serve the webhook', async () => {
      const { WebhookServer } = await import('../../server/webhook/server.ts');
      const { describePolicyEffects } = await import('../../controller/policy/admission-effects.ts');
      const { readConfigOverrides } = await import('../../kinds/managerclusterconfig/lookup.ts');
      const { describeRestoreEffects } = await import('../../controller/restore-admission.ts');
      const context = { kube: daemon.watched, local: daemon.local, manager: daemon.manager, settings, clock };
      const server = new WebhookServer({
        kinds: API_KINDS,
        describeEffects: async (request) => [
          ...(await describePolicyEffects(request, context)),
          ...(await describeRestoreEffects(request, context)),
        ],
        readConfigOverrides: (request) => readConfigOverrides(request, context),
        address: webhook.address,
        certDir: webhook.certDir,
        clock,
        log,
      });
      log.info('Serving the webhook', { address: await server.listen() });
      runnables.push((signal) => server.run(signal));
      readinessChecks.webhook = () => (server.started ? undefined : 'not started');
    });
  }
  // The probes are bound last, so that none passes before the other servers are up.
  if (health)
    await startServer(
      'probes',
      health,
      createHealthRoutes({ ping, leadership: () => daemon.getLivenessError() }, readinessChecks),
    );
  return runnables;
}
