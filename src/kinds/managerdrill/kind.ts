/** The ManagerDrill kind: its CRD and validation rules. */
import { isDeepStrictEqual } from 'node:util';
import { readAnnotations } from '../../api/annotations.ts';
import {
  type ApiKind,
  buildColumn,
  buildConditionColumn,
  buildConditionPath,
  buildWideColumn,
  type CrdDetails,
} from '../../api/api-kind.ts';
import { buildCelRules } from '../../api/fields.ts';
import { ANNOTATIONS, type FieldProblem, OPERATOR_OPT_OUT } from '../../api/names.ts';
import { checkSchedule, type ValidationResult, type ValidationRules } from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { findMisspelledAnnotations } from '../../api/validation.ts';
import { checkRestore } from '../../tasktypes/property-rules.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { isLabelKey, LABEL_KEY_RULE } from '../../util/kube-syntax.ts';
import { formatImmutableMessage } from '../change-warnings.ts';
import { defineKind } from '../define-kind.ts';
import {
  MANAGER_DRILLS,
  type ManagerDrill,
  managerDrillSpec,
  managerDrillStatusSchema,
  RESET_CRON_JOB_MESSAGE,
  SCRATCH_CHOICE_MESSAGE,
  SCRATCH_IS_SOURCE_MESSAGE,
} from './schema.ts';

const managerDrillCrd: CrdDetails = {
  shortName: 'mdrill',
  description:
    "Restores a cluster's latest snapshot into a scratch cluster on a schedule, to prove that it can be.",
  spec: {
    description: 'What to restore, where to and when.',
    ...buildCelRules([
      '!has(self.scratch.clusterRef) || self.scratch.clusterRef.kind != self.source.clusterRef.kind || ' +
        'self.scratch.clusterRef.name != self.source.clusterRef.name',
      SCRATCH_IS_SOURCE_MESSAGE,
    ]),
  },
  status: managerDrillStatusSchema,
  columns: [
    buildColumn('Source', '.spec.source.clusterRef.name'),
    buildConditionColumn('Ready'),
    buildConditionColumn('Healthy'),
    buildColumn('Activity', buildConditionPath('Running', 'reason')),
    buildColumn('Last success', '.status.lastSuccess', 'date'),
    buildColumn('Next drill', '.status.nextDrill'),
    buildWideColumn('Snapshot', '.status.results[0].snapshotTag'),
    buildWideColumn('Reason', '.status.conditions[?(@.status!="True")].reason'),
  ],
};

/** The annotations that a copy of the source must not be given, each with the reason. */
const FORBIDDEN_ANNOTATIONS: Readonly<Record<string, string>> = {
  [ANNOTATIONS.adopt]: 'the copy would replace a live cluster in Manager',
  [ANNOTATIONS.scratch]: 'the drill sets it',
  [ANNOTATIONS.paused]: 'nothing could be restored into the copy',
  [ANNOTATIONS.register]: 'the copy has to be registered with Manager',
  [OPERATOR_OPT_OUT]: 'the copy has to be registered with Manager',
  [ANNOTATIONS.suspendUntil]: 'nothing could be restored into the copy',
  [ANNOTATIONS.deletionPolicy]: 'the copy has to leave Manager when it is deleted',
};

function checkAnnotations(annotations: JsonObject, { errors, warnings }: ValidationResult): void {
  const root = ['spec', 'scratch', 'copyOfSource', 'annotations'];
  const rebasePath = ({ path, message }: FieldProblem): FieldProblem => ({
    path: [...root, ...path.slice(2)],
    message,
  });
  const allowed: Record<string, string> = {};
  for (const [key, value] of Object.entries(annotations)) {
    if (Object.hasOwn(FORBIDDEN_ANNOTATIONS, key))
      errors.push({ path: [...root, key], message: `is refused: ${FORBIDDEN_ANNOTATIONS[key]}` });
    else if (!isLabelKey(key.toLowerCase()))
      errors.push({ path: [...root, key], message: `is not a key: use ${LABEL_KEY_RULE}` });
    else if (typeof value === 'string') allowed[key] = value;
  }
  errors.push(...readAnnotations({ annotations: allowed }).problems.map(rebasePath));
  warnings.push(...findMisspelledAnnotations(allowed).map(rebasePath));
}

const validateManagerDrill: ValidationRules = (spec, validation) => {
  checkSchedule(getRecordAt(spec, 'schedule'), ['spec', 'schedule'], validation.errors, validation.warnings);
  checkRestore({ keyspace: spec.keyspace }, ['spec'], validation);
  if (!isRecord(spec.scratch)) return;
  const { copyOfSource, clusterRef, resetCronJob } = spec.scratch;
  const source = getRecordAt(spec, 'source', 'clusterRef');
  const reportError = (message: string, ...path: string[]): void =>
    void validation.errors.push({ path: ['spec', 'scratch', ...path], message });

  if (!copyOfSource === !clusterRef) reportError(SCRATCH_CHOICE_MESSAGE);
  else if (!clusterRef !== !resetCronJob) reportError(RESET_CRON_JOB_MESSAGE, 'resetCronJob');
  if (isRecord(clusterRef) && clusterRef.kind === source.kind && clusterRef.name === source.name)
    reportError(SCRATCH_IS_SOURCE_MESSAGE, 'clusterRef');
  if (!copyOfSource) return;
  if (source.kind !== undefined && source.kind !== 'ScyllaCluster')
    reportError(
      'only a ScyllaCluster can be copied; give clusterRef and resetCronJob instead',
      'copyOfSource',
    );
  checkAnnotations(getRecordAt(copyOfSource, 'annotations'), validation);
};

/** The name is the prefix of a Service name, and of a Job name that adds up to 22 characters and is limited to 63. */
const VALID_DRILL_NAME = /^[a-z][a-z0-9-]{0,39}$/;

/** It gives the planner no desired state: the controller in `src/controller/drill` creates ManagerRestores from it. */
export const managerDrillKind = defineKind<ApiKind<ManagerDrill> & { readonly role: 'none' }>({
  role: 'none',
  resource: MANAGER_DRILLS,
  crd: managerDrillCrd,
  spec: managerDrillSpec,
  rules: validateManagerDrill,
  validateName: (name) =>
    VALID_DRILL_NAME.test(name)
      ? undefined
      : 'must begin with a letter, and have at most 40 characters and no "."',
  annotations: ['runRequestedAt'],
  findImmutableChange: (live, updated) =>
    isDeepStrictEqual(live.spec.source, updated.spec.source)
      ? undefined
      : { path: ['spec', 'source'], message: formatImmutableMessage(MANAGER_DRILLS) },
});
