/** The fields that several types of task have, and how they reach Manager. */
import * as z from 'zod/mini';
import { createIntOrStringSchema, optional, createStringSchema } from '../api/fields.ts';
import { checkLimit, parseLocation } from '../api/values.ts';
import type { PropertyTraits } from './task-type.ts';

export const globs = z.array(z.string());
export const KEYSPACES_DESCRIPTION = 'as globs such as "app", "app.events_*" or "!app.cache"';

export const limits = z.array(createIntOrStringSchema((value) => checkLimit(String(value))));
export const limitTraits: PropertyTraits = { toWire: (value) => (value as unknown[]).map(String) };

const location = createStringSchema(parseLocation);
export const createLocationsSchema = (): z.ZodMiniArray<typeof location> =>
  z.array(location).check(z.minLength(1));
export const LOCATIONS_DESCRIPTION =
  'Each is [dc:]provider:bucket, where the provider is s3, gcs, azure or localstorage (3.10).';
export const locationTraits: PropertyTraits = {
  getMinimumVersion(value) {
    const parsed = Array.isArray(value) ? value.map((item) => parseLocation(String(item))) : [];
    return parsed.some((item) => item.ok && item.value.provider === 'localstorage') ? '3.10.0' : undefined;
  },
};

export const METHODS = ['rclone', 'native', 'auto'] as const;
/** Manager treats an empty string as the default and also stores it, so an imported task may contain one. */
export const UNSET = '';

export const continueField = optional(
  z.boolean(),
  'Whether a run resumes the progress of an unfinished one. True if unset.',
);
