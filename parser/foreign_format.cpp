#include "parser/foreign_format.hpp"

#include <algorithm>
#include <array>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp::parser {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::size_t offset;
  std::string_view magic;
  std::string_view also;  ///< Must appear somewhere near the start.
  std::string_view what;
  std::string_view way_out;
};

constexpr auto from_pytorch = "export the model with torch.onnx.export"sv;
constexpr auto from_keras = "export it with model.export(path, format=\"onnx\") or tf2onnx"sv;
constexpr auto from_tensorflow = "convert it with `python -m tf2onnx.convert`"sv;
constexpr auto use_original = "use the .onnx file that it was made from"sv;
constexpr auto unpack_first = "unpack it first"sv;

constexpr std::array formats{
    Format{0, "version https://git-lfs", "", "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    Format{0, "/annex/objects/", "", "a git-annex pointer", "fetch the real file with `git annex get`"},
    Format{0, "PK\3\4", "data.pkl", "a PyTorch checkpoint", from_pytorch},
    Format{0, "PK\3\4", "/data/", "a PyTorch archive", from_pytorch},
    Format{0, "PK\3\4", "keras_version", "a Keras model", from_keras},
    Format{0, "PK\3\4", "config.json", "a Keras model", from_keras},
    Format{0, "PK\3\4", "", "a zip archive", unpack_first},
    Format{0, "\x1f\x8b", "", "a gzip archive", unpack_first},
    Format{0, "\xfd\x37zXZ", "", "an xz archive", unpack_first},
    Format{0, "7z\xbc\xaf", "", "a 7z archive", unpack_first},
    Format{0, "BZh", "", "a bzip2 archive", unpack_first},
    Format{0, "\x28\xb5\x2f\xfd", "", "a zstd archive", unpack_first},
    Format{257, "ustar\0"sv, "", "a tar archive", unpack_first},
    Format{257, "ustar  \0"sv, "", "a tar archive", unpack_first},
    Format{0, "\x89HDF", "", "a Keras (HDF5) model", from_keras},
    Format{0, "\x80\x02", "", "a PyTorch checkpoint or another Python pickle", from_pytorch},
    Format{0, "\x80\x03", "", "a PyTorch checkpoint or another Python pickle", from_pytorch},
    Format{0, "\x80\x04", "", "a PyTorch checkpoint or another Python pickle", from_pytorch},
    Format{0, "\x80\x05", "", "a PyTorch checkpoint or another Python pickle", from_pytorch},
    Format{2, "\0\0TFL3"sv, "", "a TFLite model", "convert it with `python -m tf2onnx.convert --tflite`"},
    Format{2, "\0\0ORTM"sv, "", "an ONNX Runtime .ort file", use_original},
    Format{0, "ptrt", "", "a TensorRT engine", use_original},
    Format{0, "ftrt", "", "a TensorRT engine", use_original},
    Format{2, "\0\0{\""sv, "ftrt", "a TensorRT engine", use_original},
    Format{0, "\x0a", "\x12\x0bPlaceholder", "a TensorFlow graph", from_tensorflow},
    Format{0, "\0\5\x16\7"sv, "", "macOS's record of a file's attributes",
           "name the file without the leading ._"},
    Format{4, "\0\0\0\0{\""sv, "", "a safetensors file, which holds weights but no graph", from_pytorch},
    Format{0, "GGUF", "", "a GGUF file", "export the original model to ONNX"},
    Format{0, "\x93NUMPY", "", "a NumPy array", "name the .onnx file"},
    Format{0, "\x89RMODEL", "", "a saved RModel", "read it with load_rmodel"},
};

bool matches(const Format& format, std::string_view head) {
  return head.size() > format.offset && head.substr(format.offset).starts_with(format.magic) &&
         head.find(format.also) != std::string_view::npos;
}

/// A model's first field, its IR version, has a control character for a tag.
bool is_text(std::string_view head) {
  return std::all_of(head.begin(), head.end(), [](unsigned char byte) {
    return byte >= ' ' || byte == '\n' || byte == '\r' || byte == '\t';
  });
}

}  // namespace

void refuse_foreign_format(std::string_view head) {
  if (head.empty()) fail("it is empty; download or export it again");
  for (const Format& format : formats) {
    if (matches(format, head)) fail("it is {}, not an ONNX model; {}", format.what, format.way_out);
  }
  if (!is_text(head)) return;
  for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html", "<HTML", "<head", "<?xml"}) {
    if (head.find(tag) != std::string_view::npos) {
      fail("it is an HTML or XML page, not an ONNX model; download the raw file, not the page that shows it");
    }
  }
  fail("it is text, not an ONNX model; name the binary .onnx file");
}

}  // namespace onnx2cpp::parser
