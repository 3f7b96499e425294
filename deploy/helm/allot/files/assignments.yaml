# The pod annotations that only schedulers and device plugins write. The admission policy guards them.

# Those that are named after a chip.
pattern: '^hami[.]io/.+-(allocated|to-allocate)$|^huawei[.]com/Ascend[0-9][^.]*$'

names:
  - allot.io/borrowed-from
  - allot.io/eviction
  - allot.io/gang-short
  - allot.io/gang-start
  - allot.io/mark
  - allot.io/setback
  - allot.io/whole-cards
  - allot.io/why
  - hami.io/bind-phase
  - hami.io/bind-time
  - hami.io/vgpu-mig-allocations
  - hami.io/vgpu-node
  - hami.io/vgpu-time
  # Ascend
  - predicate-time
  # AWS Neuron
  - AWS_NEURON_IDS
  - NEURON_ALLOCATED
  - NEURON_ALLOC_TIME
  - NEURON_RESOURCE_TYPE
  - aws.amazon.com/predicate-node
  # Cambricon
  - CAMBRICON_DSMLU_ASSIGHED
  - CAMBRICON_DSMLU_ASSIGNED
  - CAMBRICON_DSMLU_PROFILE
  - CAMBRICON_DSMLU_PROFILE_INSTANCE
  # Enflame
  - assigned-containers
  - enflame.com/gcu-assigned
  - enflame.com/gcu-assigned-id
  - enflame.com/gcu-assigned-index
  - enflame.com/gcu-assigned-minor
  - enflame.com/gcu-assigned-time
  - enflame.com/gcu-request-size
  # Kunlunxin
  - BAIDU_COM_DEVICE_IDX
  # MetaX
  - metax-tech.com/gpu-devices-allocated
  - metax-tech.com/predicate-time
  # Moore Threads
  - mthreads.com/gpu-index
  - mthreads.com/predicate-node
  - mthreads.com/predicate-time
  # Volcano vGPU
  - volcano.sh/bind-phase
  - volcano.sh/bind-time
  - volcano.sh/devices-to-allocate
  - volcano.sh/vgpu-ids-new
  - volcano.sh/vgpu-node
  - volcano.sh/vgpu-time
