/** Applies manifests as `kubectl apply` does, and finds the confirmations that the controller asks for. */
import { CONFIG_MAPS, type KubeObject } from '../../src/clientset/types.ts';
import { applyManifestDefaults } from '../../src/kinds/registry.ts';
import type { SimulationContext } from './context.ts';
import { getResource, type Manifest, PREFIX } from './manifests.ts';

const OWN_KINDS = [
  'ManagerPolicy',
  'ManagerRestore',
  'ManagerTask',
  'ManagerClusterConfig',
  'ManagerCluster',
];
const CONFIRM_COMMAND = /kubectl -n (\S+) annotate --overwrite (\w+) (\S+) \S+\/confirm-purge=([\w,]+)/;

export interface ConfirmationRequest {
  readonly message: string;
  /** The name in Manager of the backup whose status has the message. Undefined for the status of a cluster. */
  readonly backupName: string | undefined;
}

interface ReportingObject extends KubeObject {
  readonly spec?: { readonly name?: string };
  readonly status?: {
    readonly conditions?: readonly { readonly message?: string }[];
    readonly snapshotHolds?: readonly { readonly message?: string }[];
    readonly backups?: readonly { readonly name?: string; readonly error?: string }[];
  };
}

export class ObjectStore {
  readonly #context: SimulationContext;

  constructor(context: SimulationContext) {
    this.#context = context;
  }

  /** Keeps the UID and the annotations of an existing object. */
  apply(manifest: Manifest): void {
    const { kube, history } = this.#context;
    const { kind = '', metadata } = manifest;
    const resource = getResource({ kind });
    const { uid = history.allocateUid(), annotations } =
      kube.get(resource, metadata.namespace, metadata.name)?.metadata ?? {};
    const json = JSON.stringify({ ...manifest, metadata: { ...metadata, uid, annotations } });
    kube.put(
      resource,
      applyManifestDefaults(JSON.parse(json) as Required<Manifest>) as unknown as KubeObject,
    );
    this.#context.addTrace(
      'user',
      `applies ${kind} ${metadata.name} ${JSON.stringify({ ...metadata.labels, ...manifest.spec })}`,
    );
  }

  list(kind: string): KubeObject[] {
    return this.#context.kube.list(getResource({ kind }));
  }

  /** Also deletes its dependents, as the garbage collector does. */
  delete(kind: string, name: string): void {
    const object = this.list(kind).find(({ metadata }) => metadata.name === name);
    if (!object) return;
    this.#context.kube.remove(getResource({ kind }), object.metadata.namespace, name);
    this.#context.addTrace('user', `deletes ${kind} ${name}`);
    for (const { metadata } of this.list('ManagerTask')) {
      if (metadata.ownerReferences?.some(({ uid }) => uid === object.metadata.uid))
        this.delete('ManagerTask', metadata.name);
    }
  }

  /** Deletes the objects that go with the controller's CRDs. */
  deleteCustomResources(): void {
    for (const kind of OWN_KINDS)
      for (const { metadata } of this.list(kind)) this.delete(kind, metadata.name);
  }

  annotate(kind: string, namespace: string, name: string, key: string, value: string): void {
    const { kube } = this.#context;
    const resource = kind === 'ConfigMap' ? CONFIG_MAPS : getResource({ kind });
    this.#context.addTrace('user', `annotates ${kind} ${name} with ${key}=${value}`);
    if (!kube.get(resource, namespace, name)) return;
    kube.edit<KubeObject>(resource, namespace, name, ({ metadata }) => {
      metadata.annotations = { ...metadata.annotations, [`${PREFIX}/${key}`]: value };
    });
  }

  listConfirmationRequests(): ConfirmationRequest[] {
    const objects = [...OWN_KINDS, 'ScyllaCluster'].flatMap((kind) => this.list(kind) as ReportingObject[]);
    return objects
      .flatMap(
        ({ kind, metadata, spec, status: { conditions = [], snapshotHolds = [], backups = [] } = {} }) => [
          ...snapshotHolds.map(({ message = '' }) => ({ message, backupName: undefined })),
          ...backups.map(({ error = '', name }) => ({ message: error, backupName: name })),
          ...(kind === 'ManagerTask' ? conditions : []).map(({ message = '' }) => ({
            message,
            backupName: spec?.name ?? metadata.name,
          })),
        ],
      )
      .filter(({ message }) => CONFIRM_COMMAND.test(message));
  }

  /** Runs the `kubectl annotate` command in `message`. */
  confirm({ message }: ConfirmationRequest): void {
    const [, namespace = '', kindText, name = '', digest = ''] = CONFIRM_COMMAND.exec(message) ?? [];
    const kind = [...OWN_KINDS, 'ConfigMap'].find((candidate) => candidate.toLowerCase() === kindText);
    if (!kind) throw new Error(`the controller asks to annotate a ${kindText}: ${message}`);
    this.#context.addTrace('user', `reads: ${message}`);
    this.annotate(kind, namespace, name, 'confirm-purge', digest);
  }
}
