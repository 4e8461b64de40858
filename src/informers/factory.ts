import type { Clientset, KubeObject, ListSelection, Resource } from '../clientset/types.ts';
import { type Clock, onAbort, type Random, runWithCancel, waitForAbort } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { Informer } from './informer.ts';
import { DEFAULT_PAGE_SIZE } from './pager.ts';

interface InformerFactoryOptions {
  readonly clientset: Pick<Clientset, 'resource'>;
  /** Zero for never. */
  readonly resyncPeriod: number;
  /** See `ReflectorOptions`. */
  readonly minWatchSeconds?: number;
  /** Whether a 403 for an optional resource is a fault. By default it is not. */
  readonly isRequired?: (
    resource: Resource,
    selection: ListSelection,
    signal: AbortSignal,
  ) => Promise<boolean>;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  /** Deep-freezes what is stored, so that a test fails where a shared object is changed. */
  readonly freeze?: boolean;
}

interface InformerRequest<T> {
  readonly selection?: ListSelection;
  /** Trims an object before it is kept. It must keep the name, namespace, UID and version, and never throw. */
  readonly transform?: (object: T) => T;
  /** Default 500. */
  readonly pageSize?: number;
  /** Whether to continue while the resource is not installed or not permitted. Default false. */
  readonly optional?: boolean;
  /** The maximum backoff after a 403 or 404 for an optional resource. Default 10 s. */
  readonly refusedRetryInterval?: number;
}

export type AnyInformer = Pick<
  Informer<KubeObject>,
  'name' | 'optional' | 'hasSynced' | 'unavailable' | 'forbidden' | 'getStaleness' | 'run'
>;

function deepFreeze<T>(value: T): T {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

/** `managedFields` is often half of an object's size. A transform may read it first. */
function stripManagedFields<T extends KubeObject>(object: T): T {
  if (!('managedFields' in object.metadata)) return object;
  const { managedFields, ...metadata } = object.metadata;
  return { ...object, metadata };
}

/** As in `secrets{namespace=db,metadata-only}`. No two informers share one, so it can label a metric. */
function formatInformerName({ plural, apiVersion }: Resource, selection: ListSelection): string {
  const group = apiVersion.includes('/') ? `.${apiVersion}` : '';
  const terms = [
    selection.namespace && `namespace=${selection.namespace}`,
    selection.labelSelector && `labels(${selection.labelSelector})`,
    selection.fieldSelector && `fields(${selection.fieldSelector})`,
    selection.metadataOnly && 'metadata-only',
  ].filter(Boolean);
  return `${plural}${group}${terms.length > 0 ? `{${terms.join(',')}}` : ''}`;
}

/** Keeps one informer, and so one watch and one cache, per resource and selection. */
export class InformerFactory {
  readonly #options: InformerFactoryOptions;
  readonly #shared = new Map<string, { informer: AnyInformer; transform: unknown }>();
  readonly #syncChecks = new Set<() => void>();
  /** Set while running. */
  #start: ((informer: AnyInformer) => void) | undefined;

  constructor(options: InformerFactoryOptions) {
    this.#options = options;
  }

  get informers(): AnyInformer[] {
    return [...this.#shared.values()].map(({ informer }) => informer);
  }

  /** The first request sets the options. An informer first requested while running starts at once. */
  getInformer<T extends KubeObject>(resource: Resource<T>, request: InformerRequest<T> = {}): Informer<T> {
    const {
      selection = {},
      transform,
      pageSize = DEFAULT_PAGE_SIZE,
      optional = false,
      refusedRetryInterval,
    } = request;
    const name = formatInformerName(resource, selection);
    const shared = this.#shared.get(name);
    if (shared) {
      if (transform && transform !== shared.transform) {
        throw new Error(`the informer for ${name} already exists with another transform`);
      }
      return shared.informer as Informer<T>;
    }
    const { clientset, freeze, isRequired, ...common } = this.#options;
    const prepare = (raw: T): T => {
      const trimmed = stripManagedFields(transform ? transform(raw) : raw);
      return freeze ? deepFreeze(trimmed) : trimmed;
    };
    const client = clientset.resource(resource);
    const informer = new Informer({
      ...common,
      name,
      client,
      selection,
      pageSize,
      optional,
      refusedRetryInterval,
      isRequired: isRequired && ((signal) => isRequired(resource, selection, signal)),
      prepare,
    });
    this.#shared.set(name, { informer, transform });
    this.#start?.(informer);
    return informer;
  }

  /** Settles once `signal` has aborted and every informer has stopped. */
  run(signal: AbortSignal): Promise<void> {
    return runWithCancel(signal, async (controller) => {
      const running: Promise<void>[] = [];
      this.#start = (informer) => {
        const run = informer.run(controller.signal, () => this.#syncChecks.forEach((check) => check()));
        run.catch((error: unknown) => controller.abort(error));
        running.push(run);
      };
      this.informers.forEach(this.#start);
      await waitForAbort(controller.signal);
      this.#start = undefined;
      await Promise.allSettled(running);
      await Promise.all(running);
    });
  }

  /** The names of the informers that `waitForSync` is waiting for. */
  listUnsynced(): string[] {
    return this.informers
      .filter(({ hasSynced, optional, unavailable }) => !hasSynced && !(optional && unavailable))
      .map(({ name }) => name);
  }

  /** True once every informer has synced, or is optional and unavailable. False if `signal` aborts first. */
  async waitForSync(signal: AbortSignal): Promise<boolean> {
    const { promise, resolve }: PromiseWithResolvers<void> = Promise.withResolvers();
    const check = (): void => {
      if (this.listUnsynced().length === 0) resolve();
    };
    const stopListening = onAbort(signal, resolve);
    this.#syncChecks.add(check);
    check();
    await promise;
    stopListening();
    this.#syncChecks.delete(check);
    return !signal.aborted;
  }
}
