"""What trt_receiver_decode must give: ONNX Runtime, fed by a NumPy version of the tiling."""

import numpy as np
import onnxruntime

DMRS_SYMBOLS = np.int32([[2, 7, 11]])
DMRS_SUBCARRIERS = np.int32([[0, 2, 4, 6, 8, 10]])


class Reference:
    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.peer = onnxruntime.InferenceSession(model, options)

    def decode(self, symbols, estimates, norm_scale):
        tiles = []
        for start in range(0, len(symbols), 288):
            samples = symbols[start : start + 288]
            pilots = estimates[:, start // 2 : start // 2 + 144]
            missing = 288 - len(samples)
            feeds = {
                "rx_slot": np.pad(samples, [(0, missing), (0, 0), (0, 0)], "reflect").reshape(
                    1, 288, 13, 1, 2
                ),
                "h_hat": np.pad(pilots, [(0, 0), (0, missing // 2), (0, 0)], "reflect").reshape(
                    1, 432, 1, 1, 2
                ),
            }
            feeds = {name: np.float32(values / 256 * norm_scale) for name, values in feeds.items()}
            feeds |= {
                "active_dmrs_ports": np.float32([[1]]),
                "dmrs_ofdm_pos": DMRS_SYMBOLS,
                "dmrs_subcarrier_pos": DMRS_SUBCARRIERS,
            }
            tiles.append(self.peer.run(None, feeds)[0][0, :, 0].transpose(1, 2, 0)[: len(samples)])
        return np.clip(np.rint(256 * np.concatenate(tiles)), -32767, 32767)
