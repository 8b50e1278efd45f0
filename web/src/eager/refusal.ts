/** The error for an argument that an op cannot take. The op puts its name in front. */

import { KernscopeError } from "../errors.js";

export function invalid(message: string): KernscopeError {
  return new KernscopeError("invalid", message);
}
