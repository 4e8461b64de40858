/** The checks of a cluster that follow from its objects and its plan. */
import { BLOCKED_REASONS } from '../../api/event-reasons.ts';
import { GROUP } from '../../api/names.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { hasStatusCode } from '../../clientset/api-error.ts';
import { EVENTS } from '../../clientset/recorder.ts';
import { isCopiedToPods } from '../../kinds/pod-restart.ts';
import type { BlockedReason, BlockingReason, DesiredCluster, Owner } from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { getSourceKind } from '../../observer/desired/source-kind.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { compareStrings, formatCount } from '../../util/format.ts';
import { asString, filterRecords } from '../../util/json.ts';
import {
  buildFailure,
  buildPass,
  buildWarning,
  type CheckContext,
  type Finding,
  formatList,
  withDefaultPass,
} from './check.ts';

/** A user asked for these. */
const INTENDED_REASONS: readonly BlockedReason[] = ['Paused', 'ClusterSuspended'];

export function toBlockedFinding({ reason, message }: BlockingReason, owner: Owner | undefined): Finding {
  const { type, remedy } = BLOCKED_REASONS[reason];
  const buildFinding = type === 'Normal' || INTENDED_REASONS.includes(reason) ? buildWarning : buildFailure;
  const plainRemedy = remedy.replace(/\[(.*?)\]\(.*?\)/g, '$1') || 'Wait.';
  return buildFinding(reason, owner ? `${describeOwner(owner)}: ${message}` : message, plainRemedy);
}

/** Only the daemon saw Manager reject a write. It reports that in the `Ready` condition, if the kind has one. */
async function findWriteError(
  object: SourceObject,
  { watched, signal }: CheckContext,
): Promise<string | undefined> {
  const condition = filterRecords(getRecordAt(object, 'status').conditions).find(
    ({ type }) => type === 'Ready',
  );
  if (condition?.reason === 'WriteFailed') return asString(condition.message);
  const { namespace, uid } = object.metadata;
  const fieldSelector = `involvedObject.uid=${uid},reason=WriteFailed`;
  try {
    const { items } = await watched.resource(EVENTS).list({ namespace, fieldSelector }, { signal });
    return items.toSorted((a, b) => compareStrings(a.lastTimestamp ?? '', b.lastTimestamp ?? '')).at(-1)
      ?.message;
  } catch (error) {
    if (hasStatusCode(error, 403)) return undefined;
    throw error;
  }
}

/** Finds why Manager has no cluster that `object` owns. */
export async function diagnoseUnregistered(
  object: SourceObject,
  { owner, registration, mode, unregisteredReason }: DesiredCluster,
  blockingReason: BlockingReason | undefined,
  context: CheckContext,
): Promise<Finding> {
  const title = describeOwner(owner);
  const describeCommand = `kubectl -n ${owner.namespace} describe ${owner.kind.toLowerCase()} ${owner.name}`;
  if (mode === 'observe') {
    const message = `${title} ${unregisteredReason ?? 'has not been registered by scylla-operator'}`;
    return buildFailure('NotRegistered', message, `See scylla-operator's log, and run: ${describeCommand}`);
  }
  if (blockingReason) return toBlockedFinding(blockingReason, owner);
  const writeError = await findWriteError(object, context);
  if (writeError) {
    const host = registration.known ? registration.value.host : 'the host';
    const remedy = `Check that Manager can connect to the agent at ${host}, and that the token in the Secret is the agent's auth_token. A wrong token looks like a host that is down.`;
    return buildFailure('RegistrationRejected', `${title}: ${writeError}`, remedy);
  }
  const remedy = `Fix any failed check of the daemon, check that its --selector and --watch-namespace include this object, and run: ${describeCommand}`;
  return buildFailure('NotRegistered', `${title} is not registered in Manager`, remedy);
}

/** Reports what keeps Manager from matching the objects. */
export async function checkSync(
  { plan, reconcileInput }: PlannedState,
  context: CheckContext,
): Promise<Finding[]> {
  const blockedFindings = plan.blockedActions.map((action) => toBlockedFinding(action, action.subject.owner));
  const pendingActions = plan.actions.filter(({ labelsOnly }) => !labelsOnly);
  const pendingFindings = await mapParallel(
    [...Map.groupBy(pendingActions, ({ subject }) => subject.owner?.uid ?? '')],
    async ([uid, actions]) => {
      const object = reconcileInput.objects.get(uid);
      const writeError = object && (await findWriteError(object, context));
      if (writeError)
        return toBlockedFinding({ reason: 'WriteFailed', message: writeError }, actions[0]?.subject.owner);
      const subjects = formatList([...new Set(actions.map(({ subject }) => subject.title))]);
      const remedy =
        'If this lasts, fix the other failed checks. "manager-controller plan" shows the writes.';
      return buildWarning(
        'WritesPending',
        `${formatCount(actions.length, 'write')} pending, for ${subjects}`,
        remedy,
      );
    },
  );
  return withDefaultPass([...blockedFindings, ...pendingFindings], 'Manager matches the objects');
}

export async function checkAnnotations(
  object: SourceObject,
  { watched, settings, signal }: CheckContext,
): Promise<Finding> {
  const keys = Object.keys(object.metadata.annotations ?? {}).filter((key) => key.startsWith(`${GROUP}/`));
  const { resource } = getSourceKind(settings.kinds, object);
  // The listed object is trimmed, and lacks the spec's Pod metadata.
  const isCopied =
    keys.length > 0 &&
    isCopiedToPods({ ...(await watched.resource(resource).get(object.metadata, { signal })) }, 'annotations');
  if (!isCopied) return buildPass(`no ${GROUP} annotation is copied to Pods`);
  return buildWarning(
    'AnnotationRestartsPods',
    `changing or removing ${formatList(keys)} restarts every Pod, because scylla-operator copies annotations to them`,
    'Make further changes in a ManagerClusterConfig, which overrides the annotations. Remove them at the next planned restart.',
  );
}
