"""The built-in networks' sizes, counted without torch. Tests hold them to torch's own count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass
class FlopCount:
    """Of one forward pass. As in torch's counter, only products count, and a multiply-add is 2."""

    parameters: int = 0
    shared_flop: int = 0  # once an image
    condition_flop: int = 0  # once for each condition that the image is run on
    generates: bool = True  # or else it only classifies, in one pass
    every_class: "tuple[int, FlopCount] | None" = None  # the count from so many conditions on

    def flop(self, conditions: int) -> int:
        if self.every_class and conditions >= self.every_class[0]:
            return self.every_class[1].flop(conditions)
        return self.shared_flop + conditions * self.condition_flop if conditions else 0

    def layer(
        self, inputs: int, outputs: int, places: int = 1, shared: bool = False, bias: bool = True
    ) -> None:
        self.parameters += (inputs + bias) * outputs
        if shared:
            self.shared_flop += 2 * inputs * outputs * places
        else:
            self.condition_flop += 2 * inputs * outputs * places


def mlp(
    channels: int,
    side: int,
    classes: int,
    width: int = 256,
    blind_blocks: int = 1,
    class_blocks: int = 2,
    dropout: float = 0.0,
    head_width: int | None = None,
    head_blocks: int = 0,
) -> FlopCount:
    tally, pixels, embedding = FlopCount(), channels * side**2, 64
    for sizes in [(32, embedding), (embedding, embedding), (pixels, width), (embedding, pixels)]:
        tally.layer(*sizes, shared=True)
    tally.layer(classes, embedding, bias=False)

    def block(inner: int, shared: bool) -> None:
        for sizes in [(embedding, 2 * inner), (inner, inner), (inner, inner)]:
            tally.layer(*sizes, shared=shared)

    for number in range(blind_blocks + class_blocks):
        block(width, shared=number < blind_blocks or bool(head_width))
    tally.layer(width, 2 * pixels, shared=bool(head_width))
    if head_width:
        tally.layer(width, head_width, shared=True)
        tally.layer(embedding, 2 * head_width)
        for _ in range(head_blocks):
            block(head_width, shared=False)
        tally.layer(head_width, 2 * pixels, bias=False)
    return tally


def ddpmpp(
    channels: int,
    side: int,
    classes: int,
    width: int = 128,
    multipliers: Sequence[int] = (2, 2, 2),
    blocks: int = 4,
    attention_sides: Sequence[int] = (16,),
    dropout: float = 0.13,
    augmentation_inputs: int = 0,
    head_width: int | None = None,
    head_blocks: int = 0,
) -> FlopCount:
    tally = FlopCount()

    def block(
        inputs: int,
        outputs: int,
        at: int,
        attends: bool,
        resamples: bool = False,
        first: bool = False,
    ) -> int:
        tally.parameters += 2 * (inputs + outputs + attends * outputs)  # the group norms'
        tally.layer(9 * inputs, outputs, at**2, shared=first)
        tally.layer(4 * width, outputs)
        tally.layer(9 * outputs, outputs, at**2)
        if inputs != outputs or resamples:
            tally.layer(inputs, outputs, at**2, shared=first)
        if attends:
            tally.layer(outputs, 4 * outputs, at**2)
            tally.condition_flop += 4 * at**4 * outputs
        return outputs

    for sizes in [(classes, width), (width, 4 * width), (4 * width, 4 * width)]:
        tally.layer(*sizes)
    embedding_flop = tally.condition_flop
    tally.layer(augmentation_inputs, width, shared=True, bias=False)
    tally.layer(9 * channels, width, side**2, shared=True)
    levels, skips = [(width * m, side >> n) for n, m in enumerate(multipliers)], [width]
    for outputs, at in levels:
        if at < side:
            skips.append(block(skips[-1], skips[-1], at, False, resamples=True))
        for _ in range(blocks):
            skips.append(block(skips[-1], outputs, at, at in attention_sides, first=not skips[1:]))
    now = skips[-1]
    for attends in (True, False):
        block(now, now, levels[-1][1], attends)
    for outputs, at in reversed(levels):
        for number in range(blocks + 1):
            now = block(now + skips.pop(), outputs, at, at in attention_sides and number == blocks)
        if at < side:
            block(now, now, 2 * at, False, resamples=True)
    tally.parameters += 2 * now
    tally.layer(9 * now, channels, side**2)
    if head_width:
        tally.shared_flop += tally.condition_flop
        tally.condition_flop = embedding_flop
        tally.layer(now, head_width, side**2, shared=True)
        for number in range(head_blocks):
            block(head_width, head_width, side, False, first=not number)
        kernel_flop = 2 * 9 * head_width * channels * side**2
        if not head_blocks:  # all kernels are applied at once, and each condition mixes the outputs
            shared_flop = tally.shared_flop + classes * kernel_flop
            mixing_flop = tally.condition_flop + 2 * classes * channels * side**2
            tally.every_class = classes, FlopCount(0, shared_flop, mixing_flop)
        tally.layer(classes, 9 * head_width * channels, bias=False)
        tally.condition_flop += kernel_flop
    return tally


def wide_resnet(
    channels: int, side: int, classes: int, depth: int = 40, widen: int = 10
) -> FlopCount:
    tally, inputs = FlopCount(generates=False), 16
    tally.layer(9 * channels, inputs, side**2, bias=False)
    for stage in range(3):
        outputs, side = 16 * widen * 2**stage, (side + 1) // 2 if stage else side
        for _ in range((depth - 4) // 6):
            tally.parameters += 2 * (inputs + outputs)  # the batch norms'
            projected = inputs if inputs != outputs else 0
            tally.layer(9 * inputs + 9 * outputs + projected, outputs, side**2, bias=False)
            inputs = outputs
    tally.parameters += 2 * inputs
    tally.layer(inputs, classes)
    return tally


def noise_level_resnet(
    channels: int,
    side: int,
    classes: int,
    width: int = 64,
    blocks: Sequence[int] = (2, 2, 2, 2),
    reads_labels: bool = False,
) -> FlopCount:
    tally, inputs = FlopCount(generates=False), width

    def normed(inputs: int, outputs: int) -> None:
        tally.parameters += 2 * outputs
        tally.layer(inputs, outputs, side**2, bias=False)

    for sizes in [(classes, 2 * width), (2 * width, 8 * width), (8 * width, 8 * width)]:
        tally.layer(*sizes)
    normed(9 * channels, width)
    for stage, count in enumerate(blocks):
        outputs, side = width * 2**stage, (side + 1) // 2 if stage else side
        for _ in range(count):
            normed(9 * inputs, outputs)
            normed(9 * outputs, outputs)
            if inputs != outputs:
                normed(inputs, outputs)
            inputs = outputs
        tally.layer(8 * width, outputs)
    tally.layer(inputs, 1 if reads_labels else classes)
    return tally


def classifier_mlp(
    channels: int, side: int, classes: int, width: int = 128, depth: int = 2
) -> FlopCount:
    tally = FlopCount(parameters=2 * width * depth, generates=False)  # the layer norms'
    for inputs in [channels * side**2] + [width] * (depth - 1):
        tally.layer(inputs, width)
    tally.layer(width, classes)
    return tally


def noise_level_mlp(
    channels: int,
    side: int,
    classes: int,
    width: int = 128,
    depth: int = 2,
    reads_labels: bool = False,
) -> FlopCount:
    tally = classifier_mlp(channels, side, 1 if reads_labels else classes, width, depth + 1)
    for sizes in [(classes, width // 4), (width // 4, width), *[(width, width)] * (depth + 1)]:
        tally.layer(*sizes)
    return tally


# By a network's `_target_`. Each takes the image's channels and side, the classes and its settings.
NETWORKS: dict[str, Callable[..., FlopCount]] = {
    "delta_core.MLP": mlp,
    "delta_core.networks.MLP": mlp,
    "delta_core.DDPMpp": ddpmpp,
    "delta_core.networks.DDPMpp": ddpmpp,
    "baselines.WideResNet": wide_resnet,
    "baselines.NoiseLevelResNet": noise_level_resnet,
    "baselines.ClassifierMLP": classifier_mlp,
    "baselines.NoiseLevelMLP": noise_level_mlp,
}
