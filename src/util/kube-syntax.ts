/** The syntax of Kubernetes names, labels and label selectors. */
import { fail, ok, type Result } from './result.ts';

export const OBJECT_NAME = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
export const isObjectName = (text: string): boolean => text.length <= 253 && OBJECT_NAME.test(text);

/** The name of a namespace or of a Service. */
export const isDnsLabel = (text: string): boolean =>
  text.length <= 63 && !text.includes('.') && isObjectName(text);

const LABEL_SEGMENT = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
export const LABEL_VALUE_RULE =
  'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';
export const LABEL_KEY_RULE = `an optional DNS prefix and "/", then ${LABEL_VALUE_RULE}`;

export const isLabelValue = (text: string): boolean => text === '' || LABEL_SEGMENT.test(text);

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  return LABEL_SEGMENT.test(key.slice(slash + 1)) && (slash < 0 || isObjectName(key.slice(0, slash)));
}

export type Labels = Readonly<Record<string, string>>;

export type LabelRequirement = { readonly key: string } & (
  | { readonly operator: 'exists' | 'absent' }
  | { readonly operator: 'in' | 'notin'; readonly values: readonly string[] }
  | { readonly operator: '<' | '>'; readonly bound: bigint }
);

/** All must hold, so an empty selector matches everything. */
export type Selector = readonly LabelRequirement[];

function parseInt64(text: string): bigint | undefined {
  const value = /^[+-]?\d+$/.test(text) ? BigInt(text) : undefined;
  return value !== undefined && BigInt.asIntN(64, value) === value ? value : undefined;
}

function splitOutsideParentheses(text: string): string[] {
  const terms: string[] = [];
  let start = 0;
  let inside = false;
  for (const { 0: delimiter, index } of text.matchAll(/[(),]/g)) {
    if (delimiter !== ',') inside = delimiter === '(';
    else if (!inside) {
      terms.push(text.slice(start, index));
      start = index + 1;
    }
  }
  return [...terms, text.slice(start)];
}

function parseRequirement(term: string): Result<LabelRequirement> {
  if (term === '') return fail('has an empty requirement next to a comma');
  const [, negated, key = '', rest = ''] = /^(!?)\s*([^\s!=<>()]*)\s*(.*)$/s.exec(term) ?? [];
  if (!isLabelKey(key)) return fail(`"${key}" is not a label key: ${LABEL_KEY_RULE}`);
  if (rest === '') return ok({ key, operator: negated ? 'absent' : 'exists' });

  const [, operator, operand = ''] =
    /^(in|notin)\s*\(([^()]*)\)$/.exec(rest) ?? /^(==|!=|[=<>])(.*)$/s.exec(rest) ?? [];
  if (negated || !operator) {
    return fail(
      `"${term}" is none of key, !key, key=value, key!=value, key in (a,b), key notin (a,b), key>1, key<1`,
    );
  }
  const values = operand.split(',').map((value) => value.trim());
  const invalidValue = values.find((value) => !isLabelValue(value));
  if (invalidValue !== undefined) return fail(`"${invalidValue}" is not a label value: ${LABEL_VALUE_RULE}`);
  if (operator !== '<' && operator !== '>') {
    return ok({ key, operator: operator === 'notin' || operator === '!=' ? 'notin' : 'in', values });
  }
  const bound = parseInt64(operand.trim());
  return bound === undefined ? fail(`"${term}" needs an integer`) : ok({ key, operator, bound });
}

export function parseSelector(text: string): Result<Selector> {
  const selector: LabelRequirement[] = [];
  for (const term of text.trim() === '' ? [] : splitOutsideParentheses(text)) {
    const requirement = parseRequirement(term.trim());
    if (!requirement.ok) return requirement;
    selector.push(requirement.value);
  }
  return ok(selector);
}

function matchesRequirement(requirement: LabelRequirement, value: string | undefined): boolean {
  switch (requirement.operator) {
    case 'exists':
      return value !== undefined;
    case 'absent':
      return value === undefined;
    case 'in':
      return value !== undefined && requirement.values.includes(value);
    case 'notin':
      return value === undefined || !requirement.values.includes(value);
    case '<':
    case '>': {
      const number = parseInt64(value ?? '');
      if (number === undefined) return false;
      return requirement.operator === '<' ? number < requirement.bound : number > requirement.bound;
    }
  }
}

export function matchesSelector(selector: Selector, labels: Labels): boolean {
  // "constructor" is a valid label key.
  return selector.every((requirement) =>
    matchesRequirement(
      requirement,
      Object.hasOwn(labels, requirement.key) ? labels[requirement.key] : undefined,
    ),
  );
}
