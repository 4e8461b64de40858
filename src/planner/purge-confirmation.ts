/** The `confirm-purge` annotation. Its digest names exactly one change that the purge gate blocks. */
import { ANNOTATIONS } from '../api/names.ts';
import { formatTag } from '../api/values.ts';
import { formatPurgeRisk, type PurgeRisk } from '../backup/purge-risk.ts';
import { type DesiredTask, type OwnerRef, type PlanInput, STATE_CONFIG_MAP_NAME } from '../model/index.ts';
import { formatKubectlAnnotate } from '../model/names.ts';
import { computeDigest } from '../util/digest.ts';
import { formatTruncatedList } from '../util/format.ts';

const DIGEST_LENGTH = 12;
const MAX_LISTED_TAGS = 5;

export const computePurgeDigest = (change: readonly unknown[]): string =>
  Buffer.from(computeDigest(change), 'base64url').toString('hex').slice(0, DIGEST_LENGTH);

/** `request` is a value of `run-requested-at` on the ManagerTask with `uid`. */
export const computeRunDigest = (uid: string, request: string): string =>
  computePurgeDigest(['run', uid, request]);

/** The annotation may be on the task's object, on its cluster's object or config, or on the state ConfigMap. */
export const isPurgeConfirmed = (
  desired: Pick<DesiredTask, 'confirmPurge'>,
  digest: string,
  input: PlanInput,
): boolean =>
  [
    desired,
    ...input.desired.desiredClusters.filter(({ tasks }) => tasks.some((task) => task === desired)),
    input,
  ].some(({ confirmPurge }) => confirmPurge?.split(/[\s,]+/).includes(digest));

/** Whether `message`, from a status, has the command of `buildConfirmCommand`. */
export const asksForConfirmation = (message: unknown): boolean =>
  typeof message === 'string' && message.includes(`${ANNOTATIONS.confirmPurge}=`);

/** Annotating an object of the operator would restart its nodes, so that confirmation goes on the state ConfigMap. */
export function buildConfirmCommand(owner: OwnerRef, digest: string, input: PlanInput): string {
  const target = input.traits[owner.kind]?.operatorMayManage
    ? { kind: 'ConfigMap', namespace: input.stateNamespace, name: STATE_CONFIG_MAP_NAME }
    : owner;
  return formatKubectlAnnotate(target, ANNOTATIONS.confirmPurge, digest);
}

/** The sentence that follows a risk's remedy, with its separator. Empty if `purgedTimes` is. */
export function formatPurgedTags(purgedTimes: readonly number[]): string {
  const tags = purgedTimes.toReversed().map((time) => formatTag(time));
  return tags.length > 0 ? `. At stake: ${formatTruncatedList(tags, MAX_LISTED_TAGS)}` : '';
}

/** `purgedTimes` are the start times of the snapshots at stake, newest first, if they are known. */
export function formatConfirmationRequest(
  desired: DesiredTask,
  risks: readonly PurgeRisk[],
  digest: string,
  input: PlanInput,
  purgedTimes: readonly number[] = [],
): string {
  const command = buildConfirmCommand(desired.owner, digest, input);
  return `${risks.map(formatPurgeRisk).join('. Also, ')}${formatPurgedTags(purgedTimes)}. To accept the purge, run: ${command}`;
}
