/** What the controllers share. They run on the leader, and none waits for another. */
import type { Clientset } from '../clientset/types.ts';
import type { InformerFactory } from '../informers/factory.ts';
import type { Informer } from '../informers/informer.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import type { ConfigRetention } from '../observer/desired/config-retention.ts';
import type { ObjectIndex } from '../observer/desired/object-index.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import type { ManagerClusterCache } from '../observer/observed/cluster-cache.ts';
import type { ControllerSettings } from '../observer/settings.ts';
import type { QueueContext } from '../workqueue/rate-limiting-queue.ts';
import type { RecordEvent } from './event-recorder.ts';
import type { StatusWriter } from './status-writer.ts';

export interface ControllerContext extends QueueContext {
  readonly settings: ControllerSettings;
  /** The API server that holds the objects. */
  readonly kube: Clientset;
  readonly manager: ManagerClient;
  readonly objectIndex: ObjectIndex;
  readonly configRetention: ConfigRetention;
  readonly clusterCache: ManagerClusterCache;
  /**
   * The informers of the source kinds, by kind. They cache trimmed objects, including those outside `--selector`. A
   * kind that `--controllers` disables has no informer, and one whose CRD is missing has not synced.
   */
  readonly sources: ReadonlyMap<string, Informer<SourceObject>>;
  /**
   * For any other resource. It is already running; neither readiness nor the first reconcile waits for its informers.
   */
  readonly factory: InformerFactory;
  readonly statusWriter: StatusWriter;
  readonly recordEvent: RecordEvent;
  /** By any unique key, the causes of alerts that no object's status shows. `status` reads them from the Lease. */
  readonly problems: Map<string, string>;
}

/** A controller whose code is loaded only on the leader, and only if `--controllers` enables it. */
export interface ControllerDescriptor {
  /** Its name in `--controllers`. */
  readonly name: string;
  /** Called once the caches have synced. A rejection of `run` terminates the daemon. */
  load(): Promise<{ run(context: ControllerContext, signal: AbortSignal): Promise<void> }>;
}
