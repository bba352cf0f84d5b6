-- The reference: neap.nn. init.lua describes the format.
return [==[
# Layers and losses
table neap.nn
  Layers and losses as functions, and as classes that hold their weights. Both follow PyTorch.
neap.nn.linear
  `x` times the transpose of `weight`, which is `{outputs, inputs}`, plus `bias`.
  > neap.nn.linear(neap.ones { 2 }, neap.tensor { { 1, 2 } }) --> { 3 }
neap.nn.conv2d
  Convolves `{n, channels, h, w}`, or one image, with `{outputs, channels / groups, h, w}`. The padding is zeros.
  > neap.nn.conv2d(neap.ones { 1, 2, 3 }, neap.ones { 1, 1, 2, 2 }) --> { { { 4, 4 } } }
neap.nn.max_pool2d
  The greatest value of each window. The stride is the size by default.
  > neap.nn.max_pool2d(neap.tensor { { { 1, 2 }, { 3, 4 } } }, 2) --> { { { 4 } } }
neap.nn.avg_pool2d
  The mean of each window, with padding counted as zeros. The stride is the size by default.
  > neap.nn.avg_pool2d(neap.tensor { { { 1, 2 }, { 3, 4 } } }, 2) --> { { { 2.5 } } }
neap.nn.layer_norm
  Gives the last dimension mean 0 and variance 1, then scales and shifts it. `eps` is 1e-5.
  > neap.nn.layer_norm(neap.tensor { 1, 5 }) --> { -1, 1 }
neap.nn.rms_norm
  Divides the last dimension by its root mean square, then scales it. `eps` is 1e-5.
  > neap.nn.rms_norm(neap.tensor { 3, -3 }) --> { 1, -1 }
neap.nn.batch_norm
  Normalizes over all but the second dimension. With `training` it uses the batch's statistics, and moves the running
  ones in place by `momentum` (0.1).
  > local x = neap.tensor { { 1 }, { 5 } }
  > neap.nn.batch_norm(x, nil, nil, nil, nil, { training = true }) --> { { -1 }, { 1 } }
neap.nn.embedding
  A row of `weight` for each id.
  > neap.nn.embedding({ 2 }, neap.eye(2)) --> { { 0, 1 } }
neap.nn.embedding_bag
  The `"mean"` (default) or `"sum"` of each bag's rows. A bag is a row of `ids`, or the ids from one offset to the next.
  > neap.nn.embedding_bag({ { 1, 2 } }, neap.eye(2)) --> { { 0.5, 0.5 } }
neap.nn.dropout
  Zeroes each element with probability `p` (0.5), and scales up the rest.
  > neap.nn.dropout(neap.ones { 100 }):max() --> 2
neap.nn.attention
  Scaled dot-product attention on `{..., queries, d}`, `{..., keys, d}` and `{..., keys, e}`. `causal` lets query `i`
  see keys 1 to `i`. A bool mask is true where a query may attend, and a float one is added to the scores.
  > local x, v = neap.zeros { 2, 4 }, neap.tensor { { 2 }, { 4 } }
  > neap.nn.attention(x, x, v, { causal = true }) --> { { 2 }, { 3 } }
neap.nn.cross_entropy
  The mean negative log-probability of the labels, which start at 1, under `{n, classes}` logits.
  > neap.nn.cross_entropy(neap.zeros { 1, 2 }, { 1 }) --> 0.693
neap.nn.mse_loss
  The mean squared difference.
  > neap.nn.mse_loss(neap.tensor { 1, 3 }, neap.zeros { 2 }) --> 5
neap.nn.huber_loss
  The mean of a loss that is quadratic for differences up to `delta` (1), and linear beyond.
  > neap.nn.huber_loss(neap.tensor { 3 }, neap.zeros { 1 }) --> 2.5
neap.nn.binary_cross_entropy_with_logits
  The mean cross-entropy between `sigmoid(x)` and targets `y` in 0..1.
  > local x, y = neap.zeros { 1 }, neap.ones { 1 }
  > neap.nn.binary_cross_entropy_with_logits(x, y) --> 0.693
# Modules
class Module(...: any): any, any
  Owns the tensors and modules in its fields. Calling a class makes a module, and calling a module runs `forward`.
  > neap.nn.ReLU()(neap.tensor { -1, 2 }) --> { 0, 2 }
neap.nn.Module: Module
  The class that your own extend.
  > neap.nn.Module:extend("Mine").name --> "Mine"
Module:extend(name?: string): any
  A new class, on which to define `init` and `forward`.
  > local Twice = neap.nn.Module:extend "Twice"
  > function Twice:forward(x) return x * 2 end
  > Twice()(neap.ones { 1 }) --> { 2 }
Module:init(...: any)
  For a class to define. It gets the constructor's arguments.
  > local Gain = neap.nn.Module:extend "Gain"
  > function Gain:init(size) self.weight = neap.ones { size } end
  > Gain(2):parameters() --> { weight = { 1, 1 } }
Module:forward(...: any): any, any
  For a class to define: what a call of the module computes.
  > neap.nn.ReLU():forward(neap.tensor { -1 }) --> { 0 }
Module:describe(): string
  The module's line when it is printed.
  > neap.nn.Linear(3, 2):describe() --> "Linear(3, 2)"
Module:buffer(name: string, t: Tensor)
  Stores a tensor that is saved, but not trained.
  > local m = neap.nn.Identity()
  > m:buffer("calls", neap.zeros {})
  > m:state() --> { calls = 0 }
Module:parameters(): Tensors
  The live tensors to train, by name. A tied tensor appears once.
  > neap.nn.Linear(3, 2):parameters().weight:shape() --> { 2, 3 }
Module:state(): Tensors
  A copy of every tensor, buffers included, by name.
  > neap.nn.BatchNorm1d(2):state().running_var --> { 1, 1 }
Module:load_state(state: Tensors): Module
  Copies values in. A missing, surplus or misshapen entry raises and changes nothing.
  > neap.nn.RMSNorm(1):load_state { weight = neap.tensor { 5 } }.weight --> { 5 }
Module:train(training?: boolean): Module
  Sets `training`, by default to true, on the module and all within it.
  > neap.nn.Dropout():train().training --> true
Module:eval(): Module
  Clears `training` on the module and all within it.
  > neap.nn.Dropout():eval()(neap.ones { 2 }) --> { 1, 1 }
Module:to(device: Device): Module
  Moves the tensors in place, so tables of parameters and optimizers follow.
  > neap.nn.Linear(3, 2):to("cpu").weight:device() --> "cpu"
Module:cast(dtype: Dtype): Module
  Converts the float tensors in place.
  > neap.nn.Linear(3, 2):cast("float64").weight:dtype() --> "float64"
neap.nn.Sequential(layers: (Module|function)[]): Module
  Gives each module or function the first result of the one before. The first one's weight is named `0.weight`.
  > local model = neap.nn.Sequential { neap.nn.Linear(4, 8), neap.nn.ReLU() }
  > model(neap.ones { 5, 4 }):shape() --> { 5, 8 }
neap.nn.Linear(inputs: integer, outputs: integer, options?: { bias?: boolean, dtype?: Dtype, device?: Device }): Module
  Maps `{..., inputs}` to `{..., outputs}` by `weight` and `bias`, which start uniform within `1 / sqrt(inputs)` of 0.
  > local layer = neap.nn.Linear(3, 2)
  > layer(neap.ones { 5, 3 }):shape() --> { 5, 2 }
neap.nn.ReLU(): Module
  `relu` as a module.
  > neap.nn.ReLU()(neap.tensor { -1, 1 }) --> { 0, 1 }
neap.nn.LeakyReLU(slope?: number): Module
  `leaky_relu` as a module.
  > neap.nn.LeakyReLU(0.1)(neap.tensor { -1, 1 }) --> { -0.1, 1 }
neap.nn.GELU(options?: { approximate?: string }): Module
  `gelu` as a module.
  > neap.nn.GELU()(neap.tensor { -1, 1 }) --> { -0.159, 0.841 }
neap.nn.SiLU(): Module
  `silu` as a module.
  > neap.nn.SiLU()(neap.tensor { -1, 1 }) --> { -0.269, 0.731 }
neap.nn.Tanh(): Module
  `tanh` as a module.
  > neap.nn.Tanh()(neap.tensor { -1, 1 }) --> { -0.762, 0.762 }
neap.nn.Sigmoid(): Module
  `sigmoid` as a module.
  > neap.nn.Sigmoid()(neap.tensor { -1, 1 }) --> { 0.269, 0.731 }
neap.nn.Softplus(): Module
  `softplus` as a module.
  > neap.nn.Softplus()(neap.tensor { -1, 1 }) --> { 0.313, 1.313 }
neap.nn.Softmax(dim?: integer): Module
  `softmax` as a module, by default along the last dimension.
  > neap.nn.Softmax()(neap.tensor { -1, 1 }) --> { 0.119, 0.881 }
neap.nn.LogSoftmax(dim?: integer): Module
  `log_softmax` as a module, by default along the last dimension.
  > neap.nn.LogSoftmax()(neap.tensor { -1, 1 }) --> { -2.127, -0.127 }
neap.nn.Identity(): Module
  Returns its input.
  > neap.nn.Identity()(neap.tensor { -1, 1 }) --> { -1, 1 }
neap.nn.Dropout(p?: number): Module
  `dropout` with probability `p` (0.5) while training, and otherwise nothing.
  > neap.nn.Dropout(1)(neap.tensor { -1, 1 }) --> { 0, 0 }
neap.nn.Flatten(first?: integer, last?: integer): Module
  `flatten` as a module. By default it keeps the first dimension.
  > neap.nn.Flatten()(neap.ones { 2, 3, 4 }):shape() --> { 2, 12 }
neap.nn.Conv2d(inputs: integer, outputs: integer, size: Sizes, options?: { stride?: Sizes, \
    padding?: Sizes|"same"|"valid", padding_mode?: "zeros"|"reflect"|"replicate"|"circular", dilation?: Sizes, \
    groups?: integer, bias?: boolean, dtype?: Dtype, device?: Device }): Module
  `conv2d` with weights of its own. Sizes are a number or `{h, w}`, and `padding` may be `"same"` or `"valid"`.
  > local conv = neap.nn.Conv2d(1, 8, 3, { padding = "same" })
  > conv(neap.ones { 2, 1, 5, 5 }):shape() --> { 2, 8, 5, 5 }
neap.nn.MaxPool2d(size: Sizes, options?: { stride?: Sizes, padding?: Sizes }): Module
  `max_pool2d` as a module.
  > neap.nn.MaxPool2d(2)(neap.ones { 3, 8, 8 }):shape() --> { 3, 4, 4 }
neap.nn.AvgPool2d(size: Sizes, options?: { stride?: Sizes, padding?: Sizes }): Module
  `avg_pool2d` as a module.
  > neap.nn.AvgPool2d(2)(neap.ones { 3, 8, 8 }):shape() --> { 3, 4, 4 }
neap.nn.AdaptiveAvgPool2d(size: Sizes): Module
  Averages each image down to `size`: 1 is global pooling.
  > neap.nn.AdaptiveAvgPool2d(1)(neap.ones { 3, 8, 8 }):shape() --> { 3, 1, 1 }
neap.nn.BatchNorm1d(channels: integer, options?: { eps?: number, momentum?: number|false, affine?: boolean, \
    bias?: boolean, track_running_stats?: boolean, dtype?: Dtype, device?: Device }): Module
  `batch_norm` of `{n, channels}` or `{n, channels, length}`. `momentum = false` keeps a plain average.
  > neap.nn.BatchNorm1d(1)(neap.tensor { { 1 }, { 5 } }) --> { { -1 }, { 1 } }
neap.nn.BatchNorm2d(channels: integer, options?: { eps?: number, momentum?: number|false, affine?: boolean, \
    bias?: boolean, track_running_stats?: boolean, dtype?: Dtype, device?: Device }): Module
  `BatchNorm1d` for `{n, channels, h, w}`.
  > neap.nn.BatchNorm2d(3)(neap.randn { 2, 3, 4, 4 }):mean() --> 0
neap.nn.LayerNorm(size: Sizes, options?: { eps?: number, elementwise_affine?: boolean, bias?: boolean, \
    dtype?: Dtype, device?: Device }): Module
  `layer_norm` with weights of its own, over the last dimensions, which have this size or shape.
  > neap.nn.LayerNorm(2)(neap.tensor { 1, 5 }) --> { -1, 1 }
neap.nn.RMSNorm(size: Sizes, options?: { eps?: number, elementwise_affine?: boolean, \
    dtype?: Dtype, device?: Device }): Module
  `rms_norm` with a weight of its own, over the last dimensions, which have this size or shape.
  > neap.nn.RMSNorm(2)(neap.tensor { 3, -3 }) --> { 1, -1 }
neap.nn.Embedding(count: integer, size: integer, options?: { padding_idx?: integer, \
    dtype?: Dtype, device?: Device }): Module
  A trained vector for each of `count` ids. That of `padding_idx` starts as zeros and gets no gradient.
  > neap.nn.Embedding(10, 4) { 1, 7, 7 }:shape() --> { 3, 4 }
neap.nn.EmbeddingBag(count: integer, size: integer, options?: { mode?: "mean"|"sum", padding_idx?: integer, \
    dtype?: Dtype, device?: Device }): Module
  `embedding_bag` with a weight of its own. Call it as `m(ids, offsets, per_sample_weights)`.
  > neap.nn.EmbeddingBag(10, 4)({ 1, 7, 7 }, { 1, 3 }):shape() --> { 2, 4 }
neap.nn.MultiheadAttention(size: integer, heads: integer, options?: { dropout?: number, bias?: boolean, \
    kdim?: integer, vdim?: integer, batch_first?: boolean, dtype?: Dtype, device?: Device }): Module
  Attention with projections, on `{length, n, size}`. Call it as `m(query, key, value, {attn_mask, key_padding_mask,
  is_causal, need_weights, average_attn_weights})`. In a bool mask, true hides a key.
  > local x = neap.randn { 5, 2, 8 }
  > neap.nn.MultiheadAttention(8, 2)(x, x, x):shape() --> { 5, 2, 8 }
neap.nn.TransformerEncoderLayer(size: integer, heads: integer, options?: { dim_feedforward?: integer, \
    dropout?: number, activation?: string|function, layer_norm_eps?: number, batch_first?: boolean, \
    norm_first?: boolean, bias?: boolean, dtype?: Dtype, device?: Device }): Module
  Self-attention and a feed-forward network, each with a residual and a norm. Call it as
  `m(x, {src_mask, src_key_padding_mask, is_causal})`.
  > local layer = neap.nn.TransformerEncoderLayer(8, 2)
  > layer(neap.randn { 5, 2, 8 }):shape() --> { 5, 2, 8 }
neap.nn.LSTM(inputs: integer, hidden: integer, options?: { num_layers?: integer, bias?: boolean, \
    batch_first?: boolean, dropout?: number, bidirectional?: boolean, dtype?: Dtype, device?: Device }): Module
  A long short-term memory over `{length, n, inputs}`. `m(x, state)` gives the outputs and the last state, `{h, c}`.
  > neap.nn.LSTM(3, 8)(neap.randn { 20, 4, 3 }):shape() --> { 20, 4, 8 }
neap.nn.GRU(inputs: integer, hidden: integer, options?: { num_layers?: integer, bias?: boolean, \
    batch_first?: boolean, dropout?: number, bidirectional?: boolean, dtype?: Dtype, device?: Device }): Module
  A gated recurrent unit over `{length, n, inputs}`. `m(x, h)` gives the outputs and the last `h`.
  > neap.nn.GRU(3, 8)(neap.randn { 20, 4, 3 }):shape() --> { 20, 4, 8 }
]==]
