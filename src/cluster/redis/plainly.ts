interface ClientError extends Error {
  /** Why the last of a cluster's nodes could not be asked. */
  lastNodeError?: Error | undefined;
  /** One for each address of a name. */
  errors?: Error[] | undefined;
}

/** An error of ioredis as a cause for the log: one that says what happened, without the command, which may be a login. */
export function plainly(error: ClientError | undefined): Error {
  const inner = error?.lastNodeError ?? error?.errors?.[0];
  if (inner) return plainly(inner);
  if (error === undefined || error.name === 'MaxRetriesPerRequestError') return new Error('no connection');
  return new Error(error.message);
}
