/** The ManagerPolicy kind: its CRD, validation rules and warnings. */
import {
  type ApiKind,
  buildColumn,
  buildConditionColumn,
  buildConditionPath,
  type CrdDetails,
  type DeclaredSchedule,
} from '../../api/api-kind.ts';
import type { FieldPath, FieldProblem } from '../../api/names.ts';
import type { ValidationResult, ValidationRules } from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { getTaskSection, SECTIONS, toProperties } from '../../tasktypes/properties.ts';
import { asArray, asString, filterRecords, isRecord, type JsonObject } from '../../util/json.ts';
import { isLabelKey, isLabelValue, LABEL_KEY_RULE, LABEL_VALUE_RULE } from '../../util/kube-syntax.ts';
import { quote } from '../../util/text.ts';
import { defineKind } from '../define-kind.ts';
import { managerTaskKind, validateManagerTask } from '../managertask/kind.ts';
import {
  EXAMPLE_NAMES,
  expandTemplate,
  MANAGER_POLICIES,
  type ManagerPolicy,
  managerPolicySpec,
  managerPolicyStatusSchema,
  type TaskTemplate,
} from './schema.ts';
import { carryRetention, checkTiers, expandTiers, type TemplateTask } from './tiers.ts';

const managerPolicyCrd: CrdDetails = {
  shortName: 'mpolicy',
  description: 'Gives every cluster that it selects the same backups and repairs, as ManagerTasks.',
  spec: { description: 'Which clusters get which tasks.' },
  status: managerPolicyStatusSchema,
  columns: [
    buildColumn('Clusters', '.status.selected', 'integer'),
    buildColumn('Clusters ready', '.status.ready', 'integer'),
    buildColumn('Clusters healthy', '.status.healthy', 'integer'),
    buildConditionColumn('Ready'),
    buildColumn('Reason', buildConditionPath('Ready', 'reason')),
  ],
};

/** An unsatisfiable selector would remove the tasks from every cluster, so it is an error. */
function checkSelector(selector: JsonObject, root: FieldPath, errors: FieldProblem[]): void {
  const reportError = (message: string, ...path: FieldPath): unknown =>
    errors.push({ path: [...root, ...path], message });
  const checkKey = (key: unknown, ...path: FieldPath): unknown =>
    typeof key === 'string' &&
    !isLabelKey(key) &&
    reportError(`is not a label: use ${LABEL_KEY_RULE}`, ...path);
  const checkValue = (value: unknown, ...path: FieldPath): unknown =>
    !isLabelValue(asString(value)) && reportError(`must be ${LABEL_VALUE_RULE}`, ...path);

  for (const [key, value] of Object.entries(getRecordAt(selector, 'matchLabels'))) {
    checkKey(key, 'matchLabels', key);
    checkValue(value, 'matchLabels', key);
  }
  for (const [index, expression] of asArray(selector.matchExpressions).entries()) {
    if (!isRecord(expression)) continue;
    const path = ['matchExpressions', index];
    const [operator, values] = [asString(expression.operator), asArray(expression.values)];
    checkKey(expression.key, ...path, 'key');
    values.forEach((value, valueIndex) => checkValue(value, ...path, 'values', valueIndex));
    if (['In', 'NotIn'].includes(operator) && values.length === 0) {
      reportError(`${operator} needs at least one value`, ...path, 'values');
    } else if (['Exists', 'DoesNotExist'].includes(operator) && values.length > 0) {
      reportError(`${operator} takes no values`, ...path, 'values');
    }
  }
}

const validateManagerPolicy: ValidationRules = (spec, validation) => {
  for (const field of ['namespaceSelector', 'clusterSelector']) {
    checkSelector(getRecordAt(spec, field), ['spec', field], validation.errors);
  }
  const names = new Set<string>();
  for (const [index, template] of asArray(spec.tasks).entries()) {
    if (!isRecord(template)) continue;
    const root = ['spec', 'tasks', index];
    for (const { spec: task } of expandTiers(template as TaskTemplate)) {
      const name = asString(task.name);
      if (name && names.has(name)) {
        validation.errors.push({
          path: [...root, 'name'],
          message: `${quote(name)} is the name of an earlier task`,
        });
      }
      names.add(name);
    }
    checkTiers(template, root, validation);

    const templateResult: ValidationResult = { errors: [], warnings: [] };
    validateManagerTask(expandTemplate(template, EXAMPLE_NAMES), templateResult, undefined);
    const rebasePath = ({ path, ...rest }: FieldProblem): FieldProblem => ({
      ...rest,
      path: [...root, ...path.slice(1)],
    });
    validation.errors.push(...templateResult.errors.map(rebasePath));
    validation.warnings.push(...templateResult.warnings.map(rebasePath));
  }
};

const getTemplateTasks = (policy: JsonObject | undefined): TemplateTask[] =>
  filterRecords(getRecordAt(policy, 'spec').tasks).flatMap((template) =>
    expandTiers(template as TaskTemplate),
  );

const toTask = (template: JsonObject): JsonObject => ({ metadata: { name: template.name }, spec: template });

/** What the change does to the tasks of a cluster that stays selected. Without `next`, of one that does not. */
function getManagerPolicyWarnings(old: JsonObject, next: JsonObject | undefined): string[] {
  const nextTasks = getTemplateTasks(next);
  return getTemplateTasks(old).flatMap((before) => {
    const after = nextTasks.find(({ spec }) => spec.name === before.spec.name);
    return managerTaskKind.getChangeWarnings(
      toTask(before.spec),
      after && toTask(carryRetention(before, after) ?? after.spec),
    );
  });
}

function findImmutableChange(
  { spec: live }: ManagerPolicy,
  { spec: updated }: ManagerPolicy,
): FieldProblem | undefined {
  const message =
    'the type of a task cannot be changed, so Kubernetes would refuse this; give it another name';
  return updated.tasks.flatMap((template, index) => {
    const before = live.tasks.find(({ name }) => name === template.name);
    const added = before && SECTIONS.find(({ field }) => template[field] && !before[field]);
    return added ? { path: ['spec', 'tasks', index, added.field], message } : [];
  })[0];
}

function getSchedules({ spec }: ManagerPolicy): DeclaredSchedule[] {
  const tasks = spec.tasks.flatMap((template, index) =>
    expandTiers(template).map((task) => ({ ...task, index })),
  );
  return tasks.map(({ spec: template, tier, index }) => {
    const { name, schedule = {}, suspend: suspended = false } = template;
    const { type, values } = getTaskSection(template);
    const root = ['spec', 'tasks', index];
    const maxAge =
      template.maxAge && !tier ? { text: template.maxAge, path: [...root, 'maxAge'] } : undefined;
    return {
      type,
      name,
      path: [...root, 'schedule'],
      schedule,
      suspended,
      properties: toProperties(type, values),
      maxAge,
    };
  });
}

/** It gives the planner no desired state: the controller in `src/controller/policy` creates ManagerTasks from it. */
export const managerPolicyKind = defineKind<ApiKind<ManagerPolicy> & { readonly role: 'none' }>({
  role: 'none',
  resource: MANAGER_POLICIES,
  scope: 'Cluster',
  crd: managerPolicyCrd,
  spec: managerPolicySpec,
  rules: validateManagerPolicy,
  annotations: [],
  getChangeWarnings: getManagerPolicyWarnings,
  findImmutableChange,
  getSchedules,
});
