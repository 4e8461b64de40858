/** The planner's input and output types. Times are milliseconds since the epoch. Import them from this file. */
export * from './common.ts';
export type * from './desired.ts';
export * from './holds.ts';
export type * from './observed.ts';
export * from './plan.ts';
export * from './restores.ts';
export type * from './snapshots.ts';
