/**
 * Reads a drill's objects from the API server. It uses no cache, for two reasons: a drill creates and deletes objects
 * because others are absent, which a cache cannot prove, and its RBAC permissions may cover only some namespaces.
 */
import { isDeepStrictEqual } from 'node:util';
import type { ClusterRef } from '../../api/fields.ts';
import { DRILL_LABEL } from '../../api/names.ts';
import { getIfExists, hasStatusCode } from '../../clientset/api-error.ts';
import type { KubeObject, ListSelection, Resource } from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import { MANAGER_CLUSTERS, type ManagerCluster } from '../../kinds/managercluster/schema.ts';
import { getManagerClusterName } from '../../kinds/managercluster/translate.ts';
import { readLiveConfigs, toConfigState } from '../../kinds/managerclusterconfig/lookup.ts';
import { getCopyName } from '../../kinds/managerdrill/copy-rules.ts';
import { type CurrentDrill, MANAGER_DRILLS, type ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_RESTORES } from '../../kinds/managerrestore/schema.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import { translateConfigs } from '../../observer/desired/cluster-settings.ts';
import { getSourceKind } from '../../observer/desired/source-kind.ts';
import type { ControllerContext } from '../descriptor.ts';
import {
  CLUSTER_LABEL,
  type CopyEnvironment,
  CRON_JOBS,
  describeClearFailure,
  type DrillCluster,
  findClearJob,
  getDrillName,
  getResetRecord,
  getVolumePrefix,
  JOBS,
  NETWORK_POLICIES,
  type ObservedDrillState,
  type OwnedResources,
  type Pod,
  PODS,
  RACK_LABEL,
  SERVICE_ACCOUNTS,
  VOLUME_CLAIMS,
} from './resources.ts';

/** Reads one namespace, or all of them, until `signal` aborts. */
export class DrillReader {
  readonly #context: ControllerContext;
  readonly #namespace: string | undefined;
  readonly #signal: AbortSignal;

  constructor(context: ControllerContext, namespace: string | undefined, signal: AbortSignal) {
    this.#context = context;
    this.#namespace = namespace;
    this.#signal = signal;
  }

  getDrill(name: string): Promise<ManagerDrill | undefined> {
    return this.#get(MANAGER_DRILLS, name);
  }

  /** The drill that is using this scratch cluster, if one is. */
  async findDrillUsing(scratch: ClusterRef): Promise<string | undefined> {
    const drills = await this.#list(MANAGER_DRILLS, {});
    return drills.find(({ status }) => isDeepStrictEqual(status?.current?.scratch, scratch))?.metadata.name;
  }

  /** Whether a drill uses this scratch cluster, or an earlier one is still emptying it. */
  async isScratchBusy(scratch: ClusterRef): Promise<boolean> {
    if (await this.findDrillUsing(scratch)) return true;
    const jobs = await this.#list(JOBS, { labelSelector: DRILL_LABEL });
    return jobs
      .filter((job) => isDeepStrictEqual(getResetRecord(job)?.scratch, scratch))
      .map((resetJob) => findClearJob(resetJob, jobs))
      .some((clearJob) => !clearJob || !describeClearFailure(clearJob, this.#context.clock.now()));
  }

  /** The Jobs, volumes and NetworkPolicies of any drill. The other things that drills create are in the main controller's caches. */
  async listLabelledObjects(): Promise<KubeObject[]> {
    const selection = { labelSelector: DRILL_LABEL, metadataOnly: true };
    const resources: Resource[] = [JOBS, VOLUME_CLAIMS, NETWORK_POLICIES];
    return (await Promise.all(resources.map((resource) => this.#list(resource, selection)))).flat();
  }

  async readOwnedResources(drill: string, aboutToCopy = false): Promise<OwnedResources> {
    const labelled = { labelSelector: `${DRILL_LABEL}=${drill}` };
    // The cluster is read first. Once it is gone, no volume can appear that the list then misses.
    const copy = await this.getCluster({ kind: SCYLLA_CLUSTERS.kind, name: getCopyName(drill) });
    const [claims, restores, jobs, networkPolicy] = await Promise.all([
      this.#list(VOLUME_CLAIMS, { ...(aboutToCopy && !copy ? {} : labelled), metadataOnly: true }),
      this.#list(MANAGER_RESTORES, labelled),
      this.#list(JOBS, labelled),
      this.#get(NETWORK_POLICIES, getCopyName(drill)),
    ]);
    const volumes = claims.filter(({ metadata }) => metadata.name.startsWith(getVolumePrefix(drill)));
    return { copy, volumes, networkPolicy, restores, jobs };
  }

  async readObservedState(
    { metadata, spec }: ManagerDrill,
    current: CurrentDrill,
  ): Promise<ObservedDrillState> {
    const { resetCronJob, phase } = current;
    const templates = [resetCronJob, spec.verifyCronJob].filter((name) => name !== undefined);
    const [owned, environment, source, existing, ...cronJobs] = await Promise.all([
      this.readOwnedResources(metadata.name, !resetCronJob && phase === 'Preparing'),
      this.#readCopyEnvironment(spec.source.clusterRef.name, current),
      this.#getClusterWithSettings(spec.source.clusterRef),
      resetCronJob ? this.getScratchCluster(current.scratch) : undefined,
      ...templates.map((name) => this.#get(CRON_JOBS, name)),
    ]);
    const scratch = resetCronJob ? existing : owned.copy;
    return {
      ...owned,
      ...environment,
      source,
      scratch,
      cronJobs: cronJobs.filter((item) => item !== undefined),
    };
  }

  async #readCopyEnvironment(sourceName: string, current: CurrentDrill): Promise<CopyEnvironment> {
    const { resetCronJob, phase, scratch } = current;
    if (resetCronJob || phase === 'CleaningUp') return { sourcePods: [], copyPods: [] };
    const sourcePods = await this.#listMemberPods(sourceName);
    if (phase !== 'Preparing') return { sourcePods, copyPods: [] };
    const [copyPods, serviceAccount] = await Promise.all([
      this.#listMemberPods(scratch.name),
      this.#get(SERVICE_ACCOUNTS, `${scratch.name}-member`),
    ]);
    return {
      sourcePods,
      copyPods,
      serviceAccount,
      conflictingCluster: this.#findConflictingCluster(scratch.name),
      copyConfigs: translateConfigs(
        this.#context.settings.kinds,
        this.#context.objectIndex.listConfigs({ ...scratch, namespace: this.#namespace ?? '' }),
      ),
    };
  }

  #listMemberPods(cluster: string): Promise<readonly Pod[]> {
    return this.#list(PODS, { labelSelector: `${CLUSTER_LABEL}=${cluster},${RACK_LABEL}` });
  }

  /** Uses the caches, because only a cluster that the daemon watches can take the copy's name in Manager. */
  #findConflictingCluster(copyName: string): string | undefined {
    const { sources } = this.#context;
    const key = `${this.#namespace}/${copyName}`;
    const managerClusters = (sources.get(MANAGER_CLUSTERS.kind)?.store.list() ?? []) as ManagerCluster[];
    const managerCluster = managerClusters.find((cluster) => getManagerClusterName(cluster) === key);
    if (managerCluster) return `${MANAGER_CLUSTERS.kind} ${managerCluster.metadata.name}`;
    // The operator creates a ScyllaDBDatacenter with the name and the labels of each ScyllaCluster.
    const datacenter = sources.get('ScyllaDBDatacenter')?.store.getByKey(key);
    return datacenter && !getDrillName(datacenter) ? `ScyllaDBDatacenter ${copyName}` : undefined;
  }

  async #getClusterWithSettings(ref: ClusterRef): Promise<DrillCluster | undefined> {
    const cluster = await this.getCluster(ref);
    return (
      cluster && {
        ...cluster,
        settings: this.#context.objectIndex.getSettings({ ...cluster, kind: ref.kind }),
      }
    );
  }

  /** It will be emptied, so its config must say `scratch` both in the cache and on the API server. */
  async getScratchCluster(ref: ClusterRef): Promise<DrillCluster | undefined> {
    const { objectIndex, settings } = this.#context;
    const cluster = await this.#getClusterWithSettings(ref);
    if (!cluster?.settings?.scratch || !getSourceKind(settings.kinds, ref).traits.operatorMayManage)
      return cluster;
    const object = { ...cluster, kind: ref.kind };
    const configs = await readLiveConfigs(object, [], this.#context, this.#signal);
    return { ...cluster, settings: objectIndex.getSettings(object, toConfigState(configs)) };
  }

  /** Where all clusters are virtual machines, the operator's CRD is not installed, and there is no such cluster. */
  getCluster(ref: { readonly kind: string; readonly name: string }): Promise<DrillCluster | undefined> {
    const resource = getSourceKind(this.#context.settings.kinds, ref).resource as Resource<DrillCluster>;
    return this.#get(resource, ref.name).catch((error: unknown) => {
      if (hasStatusCode(error, 404)) return undefined;
      throw error;
    });
  }

  #get<T extends KubeObject>(resource: Resource<T>, name: string): Promise<T | undefined> {
    return getIfExists(
      this.#context.kube.resource(resource),
      { namespace: this.#namespace, name },
      this.#signal,
    );
  }

  #list<T extends KubeObject>(resource: Resource<T>, selection: ListSelection): Promise<readonly T[]> {
    const { kube, clock } = this.#context;
    const inNamespace = { ...selection, namespace: this.#namespace };
    return listOnce(kube.resource(resource), { selection: inNamespace, clock }, this.#signal);
  }
}
