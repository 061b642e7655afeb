label: PENCIL
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.pencil.Pencil
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], label_lr: {factor: 4}}
_declares_:
  position: 14
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], networks: 1}

# For this first share of the run, it trains with plain cross-entropy.
warmup_share: ${default:PencilSettings}
# For this last share of the run, the corrected labels stay fixed.
finetune_share: ${default:PencilSettings}
# If this is set, it replaces the learning rate in that last part.
finetune_lr: ${default:PencilSettings}
# This weights the term that holds the labels near the given ones. It is the source's alpha.
compatibility_weight: ${default:PencilSettings}
# This weights the entropy of the predictions. It is the source's beta.
entropy_weight: ${default:PencilSettings}
# This is the learning rate of the labels. It is the source's lambda.
label_lr: ${default:PencilSettings}
