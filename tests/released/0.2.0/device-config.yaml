nvidia:
  resourceCountName: nvidia.com/gpu
  defaultMemory: 2048
