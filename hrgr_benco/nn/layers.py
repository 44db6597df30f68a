"""Small layers shared by the networks."""

from torch import Tensor, nn

from hrgr_benco.ops.conv import conv3x3_norm_relu, linear, norm_relu


class Linear(nn.Linear):
    """`nn.Linear` on the device's fastest matrix product."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU. Several inputs are resized to the first one's size and concatenated."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
        self.bn = nn.BatchNorm2d(out_channels)
        nn.init.kaiming_normal_(self.conv.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, *maps: Tensor) -> Tensor:
        """(B, C_i, H_i, W_i) each -> (B, out_channels, H_0 / stride, W_0 / stride)."""
        if self.conv.stride != (1, 1):
            return norm_relu(self.conv(*maps), self.bn)
        if self.conv.kernel_size == (1, 1):
            pixels = linear(maps[0].permute(0, 2, 3, 1), self.conv.weight.flatten(1))
            return norm_relu(pixels.permute(0, 3, 1, 2), self.bn)
        return conv3x3_norm_relu(maps, self.conv.weight, self.bn)
