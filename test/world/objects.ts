/** The Kubernetes side of a world: objects of any kind, in the namespace `db` unless a call says otherwise. */
import { parseManifests } from '../../sandbox/kube/server.ts';
import { EVENTS } from '../../src/clientset/recorder.ts';
import { applyManifestDefaults } from '../../src/kinds/registry.ts';
import {
  buildManagerClusterWithSecret,
  buildObject,
  buildScheduledTask,
  buildScyllaClusterWithSecret,
  buildSecret,
  buildTokenSecret,
} from './builders.ts';
import { buildAnnotatedMetadata } from './fixtures.ts';
import { getResource } from './resources.ts';

export class KubeObjects {
  kube;

  constructor(kube) {
    this.kube = kube;
  }

  /** Creates or replaces each object, with the defaults that its CRD would add, and returns the last. */
  #putObjects(...objects) {
    return objects
      .map((object) => this.kube.put(getResource(object.kind), applyManifestDefaults(object)))
      .at(-1);
  }

  /** Creates or replaces an object. builders.ts describes what the other `put…` methods create. */
  put(kind, name, spec, metadata = {}) {
    return this.kube.put(
      getResource(kind),
      applyManifestDefaults(buildObject(kind, spec, { name, ...metadata })),
    );
  }

  /** Every document of a YAML text, such as one that a command printed. */
  putManifests(yaml) {
    for (const { metadata, ...rest } of parseManifests(yaml))
      this.#putObjects({ ...rest, metadata: { namespace: 'db', ...metadata } });
  }

  putSecret(name, data, metadata) {
    return this.#putObjects(buildSecret(name, data, metadata));
  }

  putTokenSecret(cluster, token, namespace) {
    return this.#putObjects(buildTokenSecret(cluster, token, namespace));
  }

  putScyllaCluster(name, spec, metadata) {
    return this.#putObjects(...buildScyllaClusterWithSecret(name, spec, metadata));
  }

  putManagerCluster(name, spec, metadata) {
    return this.#putObjects(...buildManagerClusterWithSecret(name, spec, metadata));
  }

  putManagerTask(name, spec, metadata) {
    return this.#putObjects(buildScheduledTask(name, spec, metadata));
  }

  /** `change` alters the whole object in place. */
  edit(kind, name, change, namespace = 'db') {
    return this.kube.edit(getResource(kind), namespace, name, change);
  }

  editSpec(kind, name, change, namespace) {
    return this.edit(kind, name, ({ spec }) => void change(spec), namespace);
  }

  /** `key` is without our prefix. Undefined removes it. */
  annotate(kind, name, key, value, namespace) {
    const { annotations } = buildAnnotatedMetadata({ [key]: value });
    const change = ({ metadata }) =>
      void (metadata.annotations = { ...metadata.annotations, ...annotations });
    return this.edit(kind, name, change, namespace);
  }

  remove(kind, name, namespace = 'db') {
    return this.kube.remove(getResource(kind), namespace, name);
  }

  get(kind, name, namespace = 'db') {
    return this.kube.get(getResource(kind), namespace, name);
  }

  getStatus(kind, name, namespace) {
    return this.get(kind, name, namespace).status;
  }

  getCondition(kind, name, type, namespace) {
    return this.getStatus(kind, name, namespace)?.conditions?.find((item) => item.type === type);
  }

  /** A condition in short, such as `True/InSync`. */
  getStatusAndReason(kind, name, type, namespace) {
    const { status, reason } = this.getCondition(kind, name, type, namespace) ?? {};
    return `${status}/${reason}`;
  }

  /** In every namespace. */
  listEvents(reason) {
    return this.kube.list(EVENTS).filter((event) => reason === undefined || event.reason === reason);
  }

  /** Kubernetes folds repeats into one Event with a count; this gives the message once for each occurrence. */
  getEventMessages(reason, objectName) {
    return this.listEvents(reason)
      .filter(({ involvedObject }) => objectName === undefined || involvedObject.name === objectName)
      .flatMap(({ message, count }) => Array(count).fill(message));
  }
}
