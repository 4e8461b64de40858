/** Recognises an `https://` URL for a plain HTTP port, and the reverse. */
import { getErrorMessage } from './text.ts';

/** OpenSSL's reasons for a reply that is no TLS record. */
const NOT_TLS = /wrong version number|packet length too long|record layer failure/;
/** The bodies with which Go's and nginx's TLS servers answer plain HTTP. */
const NOT_PLAIN_HTTP = /HTTP request to an HTTPS server|plain HTTP request was sent to HTTPS port/;

/** Returns the cause of an HTTP 400, if it is that the port serves TLS. */
export const explainBadRequest = (body: string): string | undefined =>
  NOT_PLAIN_HTTP.test(body) ? 'the server expects TLS, so its URL must begin with https://' : undefined;

/**
 * Returns the message for a request to `server` that failed without a response. Other TLS servers just close a plain
 * connection, which suggests the wrong scheme only if `server` has never responded.
 */
export function explainRequestFailure(error: unknown, server: URL, hasResponded: boolean): string {
  const message = getErrorMessage(error).trim();
  if (hasResponded) return message;
  if (server.protocol === 'https:' && NOT_TLS.test(message))
    return `${server.host} does not answer in TLS; if it serves plain HTTP, its URL must begin with http://`;
  if (server.protocol === 'http:' && message === 'socket hang up')
    return `${message}; if ${server.host} serves TLS, its URL must begin with https://`;
  return message;
}
