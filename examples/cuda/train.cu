// Fits a linear model by gradient descent, and asks whyidle why the GPU waited. The loader makes
// each batch on the training thread, so the GPU has nothing to do meanwhile.
//
//   train [STEPS]
#include <cuda_runtime.h>

#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>
#include <whyidle/whyidle.hpp>

namespace {

constexpr int kFeatures = 256;
constexpr int kRows = 4096;
constexpr int kRowValues = kFeatures + 1;  // The target comes last.
constexpr float kLearningRate = 0.5F;

/// One thread for each row.
__global__ void forward(const float* batch, const float* weights, float* errors) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const float* values = batch + row * kRowValues;
  float prediction = 0;
  for (int feature = 0; feature < kFeatures; ++feature) {
    prediction += values[feature] * weights[feature];
  }
  errors[row] = prediction - values[kFeatures];
}

/// One thread for each weight.
__global__ void descend(const float* batch, const float* errors, float* weights) {
  const int feature = threadIdx.x;
  float gradient = 0;
  for (int row = 0; row < kRows; ++row) {
    gradient += errors[row] * batch[row * kRowValues + feature];
  }
  weights[feature] -= kLearningRate * gradient / kRows;
}

void check(cudaError_t result) {
  if (result != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(result));
  }
}

class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : bytes_(count * sizeof(float)) {
    check(cudaMalloc(&data_, bytes_));
    check(cudaMemset(data_, 0, bytes_));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  float* data() const { return data_; }

  void upload(const std::vector<float>& values) {
    check(cudaMemcpy(data_, values.data(), bytes_, cudaMemcpyHostToDevice));
  }

 private:
  float* data_ = nullptr;
  std::size_t bytes_;
};

/// The target is the sum of the features, so every weight should come to 1.
void load_batch(std::mt19937& random, std::vector<float>& batch) {
  std::normal_distribution<float> normal;
  for (int row = 0; row < kRows; ++row) {
    float* values = &batch[row * kRowValues];
    values[kFeatures] = 0;
    for (int feature = 0; feature < kFeatures; ++feature) {
      values[feature] = normal(random);
      values[kFeatures] += values[feature];
    }
  }
}

void train(int steps) {
  whyidle::Session session;
  std::mt19937 random;
  std::vector<float> host_batch(kRows * kRowValues);
  DeviceArray batch(host_batch.size());
  DeviceArray weights(kFeatures);
  DeviceArray errors(kRows);

  for (int i = 0; i < steps; ++i) {
    const auto step = session.step();
    {
      const auto wait = session.scope(whyidle::Phase::data_loader);
      load_batch(random, host_batch);
    }
    batch.upload(host_batch);
    forward<<<kRows / 256, 256>>>(batch.data(), weights.data(), errors.data());
    descend<<<1, kFeatures>>>(batch.data(), errors.data(), weights.data());
    check(cudaGetLastError());
  }
  check(cudaDeviceSynchronize());

  const whyidle::Result result = session.stop();
  std::cout << result.summary();
  result.write_json("report.json");
  result.write_chrome_trace("trace.json");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train(argc > 1 ? std::stoi(argv[1]) : 30);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "train: " << error.what() << '\n';
    return 1;
  }
}
