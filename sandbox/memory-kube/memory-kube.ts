/**
 * A Kubernetes API server in memory, for tests on a fake clock. It does no I/O, and the same calls always give the
 * same UIDs and versions. It has no schemas, defaults, admission, finalizers, garbage collection or field
 * ownership: test what depends on those against a real server.
 */
import type {
  KubeObject,
  Resource,
  Transport,
  TransportRequest,
  TransportResponse,
} from '../../src/clientset/types.ts';
import type { Clock } from '../../src/util/clock.ts';
import { ObjectCollection, type RequestCounters } from './collection.ts';
import {
  cloneJson,
  createBadRequestError,
  isJsonObject,
  type JsonObject,
  StatusError,
  type StoredObject,
  toPartialMetadata,
} from './objects.ts';
import { buildSelectorFilter } from './selectors.ts';
import * as verbs from './verbs.ts';
import { WatchStream } from './watch.ts';

export interface RequestRecord {
  readonly method: TransportRequest['method'];
  /** With its query. */
  readonly path: string;
  readonly status: number;
}

type ResourceName = Pick<Resource, 'apiVersion' | 'plural'>;
type Mutable<T> = { -readonly [K in keyof T]: Mutable<T[K]> };

/** Serving this group would indicate that an operator which syncs ScyllaClusters itself is installed. */
const UNSERVED_BY_DEFAULT = 'scylla.scylladb.com/v1alpha1';

/** Discovery lists these from the start, and any other resource once a call or a request has named it. */
const WELL_KNOWN = {
  v1: ['configmaps', 'events', 'namespaces', 'secrets', 'services'],
  'coordination.k8s.io/v1': ['leases'],
  'scylla.scylladb.com/v1': ['scyllaclusters'],
  'manager-controller.io/v1alpha1': [
    'managerclusterconfigs',
    'managerclusters',
    'managerdrills',
    'managerpolicies',
    'managerrestores',
    'managertasks',
  ],
};

const ROUTE =
  /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+)(\/status)?)?)?$/;

const createPathNotFoundError = (): StatusError =>
  new StatusError(404, 'NotFound', 'the server could not find the requested resource');

// eslint-disable-next-line @typescript-eslint/require-await -- a stream would wait on the real event loop
async function* streamJson(value: object): AsyncGenerator<Uint8Array> {
  yield Buffer.from(JSON.stringify(value));
}

function parseBody(text = ''): JsonObject & StoredObject {
  try {
    const body: unknown = JSON.parse(text);
    if (isJsonObject(body)) return { metadata: {}, ...body } as JsonObject & StoredObject;
  } catch {
    // Rejected below.
  }
  throw createBadRequestError('the body is not a JSON object');
}

export class MemoryKube {
  readonly #clock: Clock;
  readonly #counters: RequestCounters = { version: 1, uids: 0 };
  readonly #collections = new Map<string, ObjectCollection>();
  readonly #watches = new Set<WatchStream>();
  readonly #listeners = new Set<(request: RequestRecord) => void>();
  #watchDelay = 0;

  constructor({ clock }: { clock: Clock }) {
    this.#clock = clock;
    for (const [apiVersion, plurals] of Object.entries(WELL_KNOWN)) {
      for (const plural of plurals) this.#getCollection({ apiVersion, plural });
    }
  }

  get openWatches(): number {
    return this.#watches.size;
  }

  /** The `resourceVersion` of the latest change to anything. */
  get version(): number {
    return this.#counters.version;
  }

  createTransport(): Transport {
    return {
      send: (request, signal) => Promise.try(() => this.#handleRequest(request, signal)),
      close: () => undefined,
    };
  }

  /** Creates the object as given, UID and status included, or replaces all of it but those two. */
  put<T extends KubeObject>(resource: Resource<T>, object: T): T {
    const collection = this.#getCollection(resource);
    const current = collection.find(object.metadata);
    const { apiVersion, kind } = resource;
    return cloneJson(
      collection.save({ apiVersion, kind, ...object, ...(current && { status: current.status }) }),
    ) as T;
  }

  /** `change` mutates its argument or returns a replacement object. It may also modify the status. */
  edit<T extends KubeObject>(
    resource: Resource<T>,
    namespace: string | undefined,
    name: string,
    change: (copy: Mutable<T>) => unknown,
  ): T {
    const collection = this.#getCollection(resource);
    const copy = cloneJson(collection.require({ namespace, name }));
    const result = change(copy as Mutable<T>);
    return cloneJson(
      collection.save(
        isJsonObject(result) && isJsonObject(result.metadata) ? (result as JsonObject & StoredObject) : copy,
      ),
    ) as T;
  }

  get<T extends KubeObject>(
    resource: Resource<T>,
    namespace: string | undefined,
    name: string,
  ): T | undefined {
    const object = this.#getCollection(resource).find({ namespace, name });
    return object && (cloneJson(object) as T);
  }

  list<T extends KubeObject>(resource: Resource<T>, namespace?: string): T[] {
    return this.#getCollection(resource)
      .listAtVersion()
      .filter(([, { metadata }]) => !namespace || metadata.namespace === namespace)
      .map(([, object]) => cloneJson(object) as T);
  }

  /** Returns whether there was such an object. */
  remove(resource: ResourceName, namespace: string | undefined, name: string): boolean {
    const collection = this.#getCollection(resource);
    if (!collection.find({ namespace, name })) return false;
    collection.remove({ namespace, name });
    return true;
  }

  /** An unserved resource keeps its objects, and its watches are closed. */
  setServed(resource: ResourceName, served: boolean): void {
    const collection = this.#getCollection(resource);
    collection.served = served;
    for (const watch of this.#watches) if (!served && watch.collection === collection) watch.end();
  }

  /** As with RBAC, watches that are already open continue. */
  setForbidden(resource: ResourceName, forbidden: boolean): void {
    this.#getCollection(resource).forbidden = forbidden;
  }

  /** Discards all history: a watch or a continued list from an earlier version gets 410. */
  compact(): void {
    for (const collection of this.#collections.values()) collection.compact();
  }

  /**
   * Simulates an etcd backup, and returns a function that restores it. Restoring reverts objects and versions, and
   * resets every watch, as an API server restart does. UIDs are never reused.
   */
  backUp(): () => void {
    const { version } = this;
    const copies = new Map(
      this.#collections.values().map((collection) => [collection, collection.listAtVersion()]),
    );
    return () => {
      this.resetWatches();
      this.#counters.version = version;
      for (const collection of this.#collections.values()) collection.reset(copies.get(collection) ?? []);
    };
  }

  /** Resets the connection of every open watch. */
  resetWatches(): void {
    for (const watch of this.#watches) watch.end(Object.assign(new Error('aborted'), { code: 'ECONNRESET' }));
  }

  /** Open watches send nothing more and never close. New ones work. */
  stallWatches(): void {
    for (const watch of this.#watches) watch.stall();
  }

  /** Every watch, open or new, sends each event `ms` after its change, until this is called with 0. */
  delayWatches(ms: number): void {
    this.#watchDelay = ms;
    for (const watch of this.#watches) watch.flush();
  }

  /** Calls `listener` after each request has taken effect. Returns a function that unsubscribes. */
  onRequest(listener: (request: RequestRecord) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  #getCollection({ apiVersion, plural }: ResourceName): ObjectCollection {
    const id = `${apiVersion}/${plural}`;
    return this.#collections.getOrInsertComputed(
      id,
      () =>
        new ObjectCollection(
          apiVersion,
          plural,
          apiVersion !== UNSERVED_BY_DEFAULT,
          this.#counters,
          this.#clock,
        ),
    );
  }

  #handleRequest(request: TransportRequest, signal: AbortSignal): TransportResponse {
    signal.throwIfAborted();
    const { method, path } = request;
    let status = method === 'POST' ? 201 : 200;
    let result;
    try {
      result = this.#route(request, signal);
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      status = error.code;
      result = error.status;
    }
    const body = result instanceof WatchStream ? result.body() : streamJson(result);
    for (const listener of this.#listeners) listener({ method, path, status });
    return { status, headers: { 'content-type': 'application/json' }, body };
  }

  #discover(groupVersion: string): JsonObject {
    const resources = [...this.#collections.values()]
      .filter(({ apiVersion, served }) => served && apiVersion === groupVersion)
      .map(({ plural }) => ({ name: plural }));
    if (resources.length === 0) throw createPathNotFoundError();
    return { apiVersion: 'v1', kind: 'APIResourceList', groupVersion, resources };
  }

  #route({ method, path, headers, body }: TransportRequest, signal: AbortSignal): object {
    const [pathname = '', search] = path.split('?');
    const routeGroups: (string | undefined)[] = ROUTE.exec(pathname) ?? [];
    const [, core, group, namespace, plural, name, status] = routeGroups.map(
      (part) => part && decodeURIComponent(part),
    );
    const apiVersion = core ?? group;
    if (!apiVersion) throw createPathNotFoundError();
    if (!plural) return this.#discover(apiVersion);

    const collection = this.#getCollection({ apiVersion, plural });
    if (collection.forbidden) throw new StatusError(403, 'Forbidden', `${plural} is forbidden`, name);
    if (!collection.served || (status && !collection.isCustom && plural !== 'jobs' && plural !== 'pods'))
      throw createPathNotFoundError();
    const view = headers.accept?.includes('as=PartialObjectMetadata')
      ? toPartialMetadata
      : (object: StoredObject) => object;
    const target = { collection, namespace, name: name ?? '', status: Boolean(status) };

    switch (`${method} ${name ? 'object' : 'collection'}`) {
      case 'GET collection': {
        const query = new URLSearchParams(search);
        const filter = buildSelectorFilter(namespace, query);
        if (query.get('watch') !== 'true') return verbs.list(collection, filter, query, view);
        const server = { clock: this.#clock, delay: () => this.#watchDelay, open: this.#watches };
        return new WatchStream({ collection, query, filter, view, signal, ...server });
      }
      case 'POST collection': {
        const object = parseBody(body);
        return verbs.create({ ...target, name: object.metadata.name }, object);
      }
      case 'GET object':
        return view(collection.require(target));
      case 'PUT object':
        return verbs.update(target, parseBody(body));
      case 'PATCH object': {
        const type = headers['content-type'];
        if (type === 'application/merge-patch+json') return verbs.patch(target, parseBody(body));
        if (type === 'application/apply-patch+yaml') return verbs.apply(target, parseBody(body));
        throw new StatusError(415, 'UnsupportedMediaType', `unsupported patch type ${type}`);
      }
      case 'DELETE object':
        verbs.remove(target, parseBody(body || '{}'));
        return { apiVersion: 'v1', kind: 'Status', status: 'Success', details: { name } };
      default:
        throw new StatusError(405, 'MethodNotAllowed', `${method} is not supported on ${pathname}`);
    }
  }
}
