/** The interfaces of the Kubernetes client. Objects are raw JSON: times are strings. */

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  /** True for at most one of an object's owners. */
  readonly controller?: boolean;
}

export interface ObjectMeta {
  readonly name: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly generation?: number;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly ownerReferences?: readonly OwnerReference[];
}

export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: ObjectMeta;
}

export interface Secret extends KubeObject {
  /** Base64. */
  readonly data?: Readonly<Record<string, string>>;
}

export interface ConfigMap extends KubeObject {
  readonly data?: Readonly<Record<string, string>>;
}

/** Names a resource type. `T` exists only for the type checker. */
export interface Resource<T extends KubeObject = KubeObject> {
  /** `v1` or `group/version`. */
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly type?: T;
}

/** No namespace means a cluster-scoped object. */
export interface ObjectName {
  readonly namespace?: string;
  readonly name: string;
}

export interface CallOptions {
  readonly signal: AbortSignal;
  /**
   * `critical` (the Lease) bypasses the rate limit and the limit on writes in flight. `background` (Events) starts only
   * when no other call is waiting for either.
   */
  readonly priority?: 'critical' | 'normal' | 'background';
}

export interface ListSelection {
  /** All namespaces if absent. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Requests PartialObjectMetadata, so that the rest of each object is never sent. */
  readonly metadataOnly?: boolean;
}

interface ListPage<T> {
  /** With `kind` and `apiVersion` filled in. */
  readonly items: readonly T[];
  readonly resourceVersion: string;
  /** Empty on the last page. */
  readonly continue: string;
}

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

export type PatchOptions = CallOptions & { readonly subresource?: 'status' };

/** The server returns 409 if the object differs from a precondition. */
type DeleteOptions = CallOptions & {
  readonly preconditions: Pick<ObjectMeta, 'uid' | 'resourceVersion'>;
};

/** Every method throws `ApiError` for an error response, and the signal's reason when it aborts. */
export interface ResourceClient<T extends KubeObject> {
  readonly resource: Resource<T>;
  get(name: ObjectName, options: CallOptions): Promise<T>;
  list(
    query: ListSelection & { limit?: number; continue?: string },
    options: CallOptions,
  ): Promise<ListPage<T>>;
  /**
   * Ends when the server closes the stream cleanly. Throws `ApiError` for an ERROR event too, and another error for a
   * truncated stream or a line that is not JSON. It has no timeout of its own.
   */
  watch(
    query: ListSelection & { resourceVersion: string; timeoutSeconds: number },
    options: CallOptions,
  ): AsyncIterable<WatchEvent<T>>;
  create(object: T, options: CallOptions): Promise<T>;
  update(object: T, options: CallOptions): Promise<T>;
  /**
   * Set `metadata.resourceVersion` in `patch` so that it cannot apply to a recreated object of the same name. The
   * status subresource of a custom resource ignores `metadata.uid`.
   */
  mergePatch(name: ObjectName, patch: object, options: PatchOptions): Promise<T>;
  /** Server-side apply, forced, as the field manager `manager-controller`. */
  apply(object: KubeObject, options: PatchOptions): Promise<T>;
  /** Kubernetes deletes what the object owns afterwards. */
  delete(name: ObjectName, options: DeleteOptions): Promise<void>;
}

export interface Clientset {
  resource<T extends KubeObject>(resource: Resource<T>): ResourceClient<T>;
  /** Whether discovery lists the resource. False for an unknown group; any other failure throws. */
  isServed(resource: Resource, options: CallOptions): Promise<boolean>;
}

export interface TransportRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Encoded, with its query, without the server's path prefix. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
}

export interface TransportResponse {
  readonly status: number;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** Must be iterated: reaching its end, or leaving the loop, releases the connection. */
  readonly body: AsyncIterable<Uint8Array>;
}

/** Carries authenticated requests to one API server. The signal covers the body too. */
export interface Transport {
  send(request: TransportRequest, signal: AbortSignal): Promise<TransportResponse>;
  close(): void;
}

export interface EventRecorder {
  /** Never blocks or throws. `object` needs its kind, apiVersion and UID. */
  record(object: KubeObject, type: 'Normal' | 'Warning', reason: string, message: string): void;
}

export const SECRETS: Resource<Secret> = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
export const NAMESPACES: Resource = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };
export const CONFIG_MAPS: Resource<ConfigMap> = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
