import type { SourceKind } from '../observer/desired/source-kind.ts';

/** Only members whose omission cannot cause a wrong write: `translate` and `getDeletionPolicy` have no default. */
const DEFAULTS = {
  scope: 'Namespaced',
  withDefaults: (spec) => spec,
  getChangeWarnings: () => [],
  findImmutableChange: () => undefined,
  getSchedules: () => [],
  trim: (object) => object,
} satisfies Partial<SourceKind>;

type KindDefinition<Kind> = Omit<Kind, keyof typeof DEFAULTS> & Partial<Kind>;

/** Completes the definition of a kind with the defaults. Pass `Kind` explicitly. */
export const defineKind = <Kind>(definition: KindDefinition<Kind>): Kind =>
  ({ ...DEFAULTS, ...definition }) as Kind;
