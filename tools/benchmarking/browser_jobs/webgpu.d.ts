// TypeScript's own declarations of WebGPU lack its constants.

declare const GPUBufferUsage: { COPY_DST: number; MAP_READ: number };
declare const GPUMapMode: { READ: number };
