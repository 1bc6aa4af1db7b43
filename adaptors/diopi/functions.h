// The operators of DIOPI that libdiopi_impl.so exports. Each `decltype` line shares the signature above it.
#pragma once

#include "abi.h"

namespace onefold::diopi {
extern "C" {

Text diopiGetVendorName();
Text diopiGetImplVersion();
/// The message of this thread's last failed call.
Text diopiGetLastErrorString();

// Elementwise

Status diopiAbs(Context, Output out, Input x);
decltype(diopiAbs) diopiNeg, diopiSgn, diopiReciprocal, diopiFloor, diopiCeil, diopiSqrt, diopiRsqrt, diopiExp,
    diopiExpm1, diopiLog, diopiLog2, diopiLog10, diopiLog1p, diopiSin, diopiCos, diopiTan, diopiAsin, diopiAcos,
    diopiAtan, diopiSinh, diopiCosh, diopiTanh, diopiAsinh, diopiAcosh, diopiAtanh, diopiErf, diopiErfinv,
    diopiLogicalNot, diopiBitwiseNot, diopiSign, diopiIsNan, diopiConj, diopiReal, diopiImag;
Status diopiAbsInp(Context, InOut x);
decltype(diopiAbsInp) diopiNegInp, diopiSgnInp, diopiReciprocalInp, diopiFloorInp, diopiCeilInp, diopiSqrtInp,
    diopiRsqrtInp, diopiExpInp, diopiExpm1Inp, diopiLogInp, diopiLog2Inp, diopiLog10Inp, diopiLog1pInp, diopiSinInp,
    diopiCosInp, diopiTanInp, diopiAsinInp, diopiAcosInp, diopiAtanInp, diopiSinhInp, diopiCoshInp, diopiTanhInp,
    diopiAsinhInp, diopiAcoshInp, diopiAtanhInp, diopiErfInp, diopiErfinvInp, diopiLogicalNotInp, diopiBitwiseNotInp;
Status diopiAdd(Context, Output out, Input x, Input y, Scalar alpha);
decltype(diopiAdd) diopiSub;
Status diopiAddInp(Context, InOut x, Input y, Scalar alpha);
decltype(diopiAddInp) diopiSubInp;
Status diopiAddScalar(Context, Output out, Input x, Scalar y, Scalar alpha);
decltype(diopiAddScalar) diopiSubScalar;
Status diopiAddInpScalar(Context, InOut x, Scalar y, Scalar alpha);
decltype(diopiAddInpScalar) diopiSubInpScalar;
Status diopiMul(Context, Output out, Input x, Input y);
decltype(diopiMul) diopiMaximum, diopiMinimum, diopiRemainderTensor, diopiEq, diopiNe, diopiLt, diopiLe, diopiGt,
    diopiGe, diopiBitwiseAnd, diopiBitwiseOr, diopiLogicalAnd, diopiLogicalOr;
Status diopiMulInp(Context, InOut x, Input y);
decltype(diopiMulInp) diopiEqInp, diopiNeInp, diopiLtInp, diopiLeInp, diopiGtInp, diopiGeInp, diopiBitwiseAndInp,
    diopiBitwiseOrInp, diopiLogicalAndInp, diopiLogicalOrInp;
Status diopiMulScalar(Context, Output out, Input x, Scalar y);
decltype(diopiMulScalar) diopiRemainderScalar, diopiEqScalar, diopiNeScalar, diopiLtScalar, diopiLeScalar,
    diopiGtScalar, diopiGeScalar, diopiBitwiseAndScalar, diopiBitwiseOrScalar;
Status diopiMulInpScalar(Context, InOut x, Scalar y);
decltype(diopiMulInpScalar) diopiEqInpScalar, diopiNeInpScalar, diopiLtInpScalar, diopiLeInpScalar, diopiGtInpScalar,
    diopiGeInpScalar, diopiBitwiseAndInpScalar, diopiBitwiseOrInpScalar;
Status diopiDiv(Context, Output out, Input x, Input y, Rounding rounding);
Status diopiDivInp(Context, InOut x, Input y, Rounding rounding);
Status diopiDivScalar(Context, Output out, Input x, Scalar y, Rounding rounding);
Status diopiDivInpScalar(Context, InOut x, Scalar y, Rounding rounding);
Status diopiClamp(Context, Output out, Input x, Input min, Input max);
Status diopiClampInp(Context, InOut x, Input min, Input max);
Status diopiClampScalar(Context, Output out, Input x, Scalar min, Scalar max);
Status diopiClampInpScalar(Context, InOut x, Scalar min, Scalar max);
Status diopiClampMin(Context, Output out, Input x, Input min);
Status diopiClampMinInp(Context, InOut x, Input min);
Status diopiClampMinScalar(Context, Output out, Input x, Scalar min);
Status diopiClampMinInpScalar(Context, InOut x, Scalar min);
Status diopiClampMax(Context, Output out, Input x, Input max);
Status diopiClampMaxInp(Context, InOut x, Input max);
Status diopiClampMaxScalar(Context, Output out, Input x, Scalar max);
Status diopiClampMaxInpScalar(Context, InOut x, Scalar max);
Status diopiRemainder(Context, Output out, Scalar x, Input y);
Status diopiPowScalar(Context, Output out, Scalar x, Input exponent);
Status diopiPow(Context, Output out, Input x, Scalar exponent);
Status diopiPowInp(Context, InOut x, Scalar exponent);
Status diopiPowTensor(Context, Output out, Input x, Input exponent);
Status diopiPowInpTensor(Context, InOut x, Input exponent);
Status diopiAddcmul(Context, Output out, Input x, Input a, Input b, Scalar value);
decltype(diopiAddcmul) diopiAddcdiv;
Status diopiAddcmulInp(Context, InOut x, Input a, Input b, Scalar value);
decltype(diopiAddcmulInp) diopiAddcdivInp;
Status diopiLerpScalar(Context, Output out, Input x, Input end, Scalar weight);
Status diopiLerpTensor(Context, Output out, Input x, Input end, Input weight);
Status diopiForeachaddScalar(Context, Outputs outs, Inputs inputs, Int count, Scalar y);
decltype(diopiForeachaddScalar) diopiForeachmulScalar;
Status diopiForeachaddInpScalar(Context, InOuts inputs, Int count, Scalar y);
decltype(diopiForeachaddInpScalar) diopiForeachmulInpScalar;
Status diopiForeachmulTensor(Context, Outputs outs, Inputs inputs, Int count, Input y);
Status diopiForeachmulInpTensor(Context, InOuts inputs, Int count, Input y);
Status diopiEqual(Context, bool* out, Input x, Input y);
Status diopiWhere(Context, Output out, Input condition, Input x, Input y);
Status diopiComplex(Context, Output out, Input real, Input imag);
Status diopiPolar(Context, Output out, Input abs, Input angle);

// Activations

Status diopiRelu(Context, Output out, Input x);
decltype(diopiRelu) diopiSigmoid, diopiSilu, diopiHardswish;
Status diopiReluInp(Context, InOut x);
decltype(diopiReluInp) diopiSigmoidInp, diopiSiluInp, diopiHardswishInp;
Status diopiHardtanh(Context, Output out, Input x, Scalar low, Scalar high);
Status diopiHardtanhInp(Context, InOut x, Scalar low, Scalar high);
Status diopiThreshold(Context, Output out, Input x, Scalar threshold, Scalar value);
Status diopiThresholdInp(Context, InOut x, Scalar threshold, Scalar value);
Status diopiLeakyRelu(Context, Output out, Input x, Scalar negative_slope);
Status diopiLeakyReluInp(Context, InOut x, Scalar negative_slope);
Status diopiGelu(Context, Output out, Input x, Text approximate);
Status diopiSoftmax(Context, Output out, Input x, Int axis);
decltype(diopiSoftmax) diopiLogSoftmax;
Status diopiScaledMaskedSoftmax(Context, Output out, Input x, Input mask, double scale, bool is_causal);
Status diopiSiluBackward(Context, Output of_x, Input gradient, Input x);
decltype(diopiSiluBackward) diopiHardswishBackward;
Status diopiHardtanhBackward(Context, Output of_x, Input gradient, Input x, Scalar low, Scalar high);
Status diopiThresholdBackward(Context, Output of_x, Input gradient, Input x, Scalar threshold);
Status diopiLeakyReluBackward(Context, Output of_x, Input gradient, Input x, Scalar negative_slope, bool x_is_result);
Status diopiGeluBackward(Context, Output of_x, Input gradient, Input x, Text approximate);
Status diopiLogSoftmaxBackward(Context, Output of_x, Input gradient, Input result, Int axis);
decltype(diopiLogSoftmaxBackward) diopiSoftmaxBackward;
Status diopiTanhBackward(Context, Output of_x, Input gradient, Input result);
decltype(diopiTanhBackward) diopiSigmoidBackward;
Status diopiScaledMaskedSoftmaxBackward(Context, Output of_x, Input gradient, Input result, Input mask, double scale,
                                        bool is_causal);

// Reductions, norms and sorting

Status diopiSum(Context, Output out, Input x, Sizes axes);
decltype(diopiSum) diopiMean;
Status diopiProd(Context, Output out, Input x, const Int* axis);
decltype(diopiProd) diopiAny, diopiAll;
Status diopiStd(Context, Output out, Input x, Sizes axes, Scalar correction);
Status diopiMinAll(Context, Output min, Input x);
Status diopiMaxAll(Context, Output max, Input x);
Status diopiArgmin(Context, Output out, Input x, const Int* axis, bool keeps_axes);
decltype(diopiArgmin) diopiArgmax;
Status diopiMin(Context, Output min, Output min_indices, Input x, Int axis);
Status diopiMax(Context, Output max, Output max_indices, Input x, Int axis);
Status diopiAmax(Context, Output out, Input x, Sizes axes, bool keeps_axes);
Status diopiCumsum(Context, Output out, Input x, Int axis);
Status diopiCumsumBackward(Context, Output of_x, Input gradient, Int axis);
Status diopiNorm(Context, Output out, Input x, Scalar p, Sizes axes);
Status diopiLinalgVecNorm(Context, Output out, Input x, Scalar ord, Sizes axes, bool keeps_axes);
Status diopiForeachnormScalar(Context, Outputs outs, Inputs inputs, Int count, Scalar ord);
Status diopiNormBackward(Context, Output of_x, Input gradient, Input x, Input norm, Sizes axes, Scalar p);
Status diopiCdist(Context, Output out, Input x, Input y, double p, const Int* compute_mode);
Status diopiCdistBackward(Context, Output of_x, Input gradient, Input x, Input y, double p, Input cdist);
Status diopiSort(Context, Output values, Output indices, Input x, Int axis, bool descending, const bool* stable);
Status diopiSortBackward(Context, Output of_x, Input gradient, Int axis, Input indices, Sizes sizes, bool keeps_axes);
Status diopiArgsort(Context, Output out, Input x, bool stable, const Int* axis, bool descending);
Status diopiTopk(Context, Output values, Output indices, Input x, Int k, Int axis, bool largest, bool sorted);
Status diopiUnique(Context, Fresh out, Input x, const Int* axis, bool sorted, bool return_counts, Output indices,
                   Fresh counts);

// Filling, copying and shapes

Status diopiFill(Context, Output x, Scalar value);
Status diopiZeroInp(Context, Output x);
Status diopiZeros(Context, Output out, Sizes size);
decltype(diopiZeros) diopiOnes;
Status diopiLinspace(Context, Output out, Scalar start, Scalar end, Int steps);
Status diopiArange(Context, Output out, Scalar start, Scalar end, Scalar step);
Status diopiCopyInp(Context, Input src, Output out);
Status diopiCastDtype(Context, Output out, Input x);
decltype(diopiCastDtype) diopiExpand;
Status diopiTranspose(Context, Output out, Input x, Int first_axis, Int second_axis);
Status diopiPermute(Context, Output out, Input x, Sizes axes);
decltype(diopiPermute) diopiFlip;
Status diopiRoll(Context, Output out, Input x, Sizes shifts, Sizes axes);
Status diopiRepeat(Context, Output out, Input x, Sizes repeats);
Status diopiPad(Context, Output out, Input x, Sizes pad, Text mode, const double* value);
Status diopiTril(Context, Output out, Input x, Int diagonal);
decltype(diopiTril) diopiTriu;
Status diopiTriuInp(Context, InOut x, Int diagonal);
Status diopiCat(Context, Output out, Inputs tensors, Int count, Int axis);
decltype(diopiCat) diopiStack;
Status diopiSplitWithSizes(Context, Outputs outs, Int count, Input x, Sizes sizes, Int axis);
Status diopiMeshGrid(Context, Outputs outs, Inputs inputs, Int count);
Status diopiSelect(Context, Output out, Input x, Int axis, Int index);
Status diopiSlice(Context, Output out, Input x, Int axis, Int start, Int end, Int step);
Status diopiUnfold(Context, Output out, Input x, Int axis, Int size, Int step);
Status diopiSelectBackward(Context, Output of_x, Input gradient, Sizes shape, Int axis, Int index);
Status diopiSliceBackward(Context, Output of_x, Input gradient, Sizes shape, Int axis, Int start, Int end, Int step);
Status diopiUnfoldBackward(Context, Output of_x, Input gradient, Sizes shape, Int axis, Int size, Int step);

// Indexing

Status diopiIndex(Context, Fresh out, Input x, Inputs indices, Int count);
Status diopiIndexBackward(Context, Output of_x, Input zeros, Inputs indices, Int count, Input gradient);
Status diopiIndexPut(Context, Output out, Input x, Input values, Inputs indices, Int count, bool accumulate);
Status diopiIndexPutInp(Context, InOut x, Input values, Inputs indices, Int count, bool accumulate);
Status diopiIndexSelect(Context, Output out, Input x, Int axis, Input index);
decltype(diopiIndexSelect) diopiGather;
Status diopiIndexSelectBackward(Context, Output of_x, Input gradient, Sizes shape, Int axis, Input index);
Status diopiGatherBackward(Context, Output of_x, Input gradient, Input x, Int axis, Input index);
Status diopiScatter(Context, Output out, Input x, Int axis, Input src, Input index, Text reduce);
Status diopiScatterInp(Context, InOut x, Int axis, Input src, Input index, Text reduce);
Status diopiScatterScalar(Context, Output out, Input x, Int axis, Scalar value, Input index, Text reduce);
Status diopiScatterInpScalar(Context, InOut x, Int axis, Scalar value, Input index, Text reduce);
Status diopiIndexFill(Context, Output out, Input x, Int axis, Input index, Input value);
Status diopiIndexFillInp(Context, InOut x, Int axis, Input index, Input value);
Status diopiIndexFillScalar(Context, Output out, Input x, Int axis, Input index, Scalar value);
Status diopiIndexFillInpScalar(Context, InOut x, Int axis, Input index, Scalar value);
Status diopiDestIndexCopyKV(Context, InOut out, Input k, Input positions);
Status diopiMaskedFill(Context, Output out, Input x, Input mask, Input value);
Status diopiMaskedFillInp(Context, InOut x, Input mask, Input value);
Status diopiMaskedFillScalar(Context, Output out, Input x, Input mask, Scalar value);
Status diopiMaskedFillInpScalar(Context, InOut x, Input mask, Scalar value);
Status diopiMaskedScatter(Context, Output out, Input x, Input mask, Input source);
Status diopiMaskedSelect(Context, Fresh out, Input x, Input mask);
Status diopiMaskedSelectBackward(Context, Output of_x, Input gradient, Input x, Input mask);
Status diopiNonzero(Context, Fresh out, Input x);
Status diopiOneHot(Context, Output out, Input x, Int num_classes);
Status diopiEmbedding(Context, Output out, Input weight, Input indices, Int padding_idx, bool scales_by_frequency,
                      bool sparse);
Status diopiEmbeddingBackward(Context, Output out, Input gradient, Input indices, Int num_weights, Int padding_idx,
                              bool scales_by_frequency, bool sparse);
Status diopiEmbeddingRenorm_(Context, InOut x, Input indices, double max_norm, double norm_type);

// Linear algebra

Status diopiMatmul(Context, Output out, Input x, Input y);
Status diopiMatmulBackward(Context, Output of_x, Output of_y, Input gradient, Input x, Input y);
Status diopiMm(Context, Output out, Input x, Input b);
decltype(diopiMm) diopiBmm, diopiSpMM;
Status diopiAddmm(Context, Output out, Input x, Input a, Input b, Scalar beta, Scalar alpha);
Status diopiBaddbmm(Context, Output out, Input x, Input a, Input b, double beta, double alpha);
Status diopiBaddbmmInp(Context, InOut x, Input a, Input b, double beta, double alpha);
Status diopiLinear(Context, Output out, Input x, Input weight, Input bias);
Status diopiLinearBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                           Input weight);
Status diopiCholesky(Context, Output out, Output info, Input matrix, bool upper, bool checks);
Status diopiCholeskyBackward(Context, Output of_matrix, Input gradient, Input factor, bool upper);
Status diopiTriangularSolve(Context, Output out, Output copy, Input b, Input matrix, bool upper, bool transpose,
                            bool unitriangular);
Status diopiTriangularSolveBackward(Context, Output of_b, Output of_matrix, Input gradient, Input gradient_of_copy,
                                    Input x, Input b, Input matrix, bool upper, bool transpose, bool unitriangular);
Status diopiLinalgQR(Context, Input x, Text mode, Output q, Output r);

// Convolution, pooling and resizing

Status diopiConvolution2d(Context, Output out, Input x, Input weight, Input bias, Sizes stride, Sizes padding,
                          Sizes dilation, Int groups);
decltype(diopiConvolution2d) diopiConvolution3d;
Status diopiConvolution2dBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                                  Input weight, const Sizes* bias_shape, Sizes stride, Sizes padding, Sizes dilation,
                                  Int groups);
decltype(diopiConvolution2dBackward) diopiConvolution3dBackward;
Status diopiConvTranspose2d(Context, Output out, Input x, Input weight, Input bias, Sizes stride, Sizes padding,
                            Sizes output_padding, Int groups, Sizes dilation);
decltype(diopiConvTranspose2d) diopiConvTranspose3d;
Status diopiConvTranspose2dBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                                    Input weight, const Sizes* bias_shape, Sizes stride, Sizes padding, Sizes dilation,
                                    Sizes output_padding, Int groups);
decltype(diopiConvTranspose2dBackward) diopiConvTranspose3dBackward;
Status diopiIm2Col(Context, Output out, Input x, Sizes size, Sizes dilation, Sizes padding, Sizes stride);
Status diopiCol2Im(Context, Output out, Input x, Sizes output_size, Sizes size, Sizes dilation, Sizes padding,
                   Sizes stride);
Status diopiMaxPool1d(Context, Output out, Input x, Sizes size, Sizes stride, Sizes padding, Sizes dilation,
                      bool ceil_mode);
decltype(diopiMaxPool1d) diopiMaxPool2d, diopiMaxPool3d;
Status diopiMaxPool1dWithIndices(Context, Output out, Output indices, Input x, Sizes size, Sizes stride, Sizes padding,
                                 Sizes dilation, bool ceil_mode);
decltype(diopiMaxPool1dWithIndices) diopiMaxPool2dWithIndices, diopiMaxPool3dWithIndices;
Status diopiMaxPool1dBackward(Context, Output of_x, Input gradient, Input x, Sizes size, Sizes stride, Sizes padding,
                              Sizes dilation, bool ceil_mode, Input indices);
decltype(diopiMaxPool1dBackward) diopiMaxPool2dBackward, diopiMaxPool3dBackward;
Status diopiAdaptiveMaxPool1d(Context, Output out, Input x, Sizes output_size);
decltype(diopiAdaptiveMaxPool1d) diopiAdaptiveAvgPool1d, diopiAdaptiveMaxPool2d, diopiAdaptiveAvgPool2d,
    diopiAdaptiveMaxPool3d, diopiAdaptiveAvgPool3d;
Status diopiAdaptiveMaxPool1dWithIndices(Context, Output out, Output indices, Input x, Sizes output_size);
decltype(diopiAdaptiveMaxPool1dWithIndices) diopiAdaptiveMaxPool2dWithIndices, diopiAdaptiveMaxPool3dWithIndices;
Status diopiAdaptiveMaxPool1dBackward(Context, Output of_x, Input gradient, Input x, Input indices);
decltype(diopiAdaptiveMaxPool1dBackward) diopiAdaptiveMaxPool2dBackward, diopiAdaptiveMaxPool3dBackward;
Status diopiAdaptiveAvgPool1dBackward(Context, Output of_x, Input gradient, Input x);
decltype(diopiAdaptiveAvgPool1dBackward) diopiAdaptiveAvgPool2dBackward, diopiAdaptiveAvgPool3dBackward;
Status diopiPool1d(Context, Output out, Input x, Text mode, Sizes size, Sizes stride, Sizes padding, Sizes dilation,
                   bool ceil_mode, bool exclusive, bool adaptive, Sizes output_size);
decltype(diopiPool1d) diopiPool2d, diopiPool3d;
Status diopiPool1dBackward(Context, Output of_x, Input gradient, Input x, Text mode, Sizes size, Sizes stride,
                           Sizes padding, Sizes dilation, bool ceil_mode, bool exclusive, bool adaptive, Input indices);
decltype(diopiPool1dBackward) diopiPool2dBackward, diopiPool3dBackward;
Status diopiAvgPool1d(Context, Output out, Input x, Sizes size, Sizes stride, Sizes padding, bool ceil_mode,
                      bool count_include_pad);
Status diopiAvgPool2d(Context, Output out, Input x, Sizes size, Sizes stride, Sizes padding, bool ceil_mode,
                      bool count_include_pad, const Int* divisor_override);
decltype(diopiAvgPool2d) diopiAvgPool3d;
Status diopiAvgPool1dBackward(Context, Output of_x, Input gradient, Input x, Sizes size, Sizes stride, Sizes padding,
                              bool ceil_mode, bool count_include_pad);
Status diopiAvgPool2dBackward(Context, Output of_x, Input gradient, Input x, Sizes size, Sizes stride, Sizes padding,
                              bool ceil_mode, bool count_include_pad, const Int* divisor_override);
decltype(diopiAvgPool2dBackward) diopiAvgPool3dBackward;
Status diopiUpsampleNearest(Context, Output out, Input x, Sizes size);
Status diopiUpsampleNearestBackward(Context, Output of_x, Input gradient, Sizes out_size, Sizes in_size);
Status diopiUpsampleLinear(Context, Output out, Input x, Sizes size, bool align_corners, Text mode);
Status diopiUpsampleLinearBackward(Context, Output of_x, Input gradient, Sizes out_size, Sizes in_size,
                                   bool align_corners, Text mode);
Status diopiGridSample(Context, Output out, Input x, Input grid, Text mode);

// Object detection

Status diopiNms(Context, Fresh out, Input boxes, Input scores, double threshold);
Status diopiRoiAlign(Context, Output out, Input x, Input boxes, double scale, Int rows, Int columns, Int sampling_ratio,
                     bool aligned);
Status diopiRoiAlignBackward(Context, Output out, Input gradient, Input boxes, double scale, Int rows, Int columns,
                             Int batch, Int channels, Int height, Int width, Int sampling_ratio, bool aligned);

// Losses

Status diopiMSELoss(Context, Output out, Input x, Input target, Total total);
Status diopiSmoothL1Loss(Context, Output out, Input x, Input target, Total total, double beta);
Status diopiBCELoss(Context, Output out, Input x, Input target, Input weight, Total total);
Status diopiBCEWithLogits(Context, Output out, Input x, Input target, Input weight, Input pos_weight, Total total);
Status diopiCrossEntropyLoss(Context, Output out, Input x, Input target, Input weight, Total total, Int ignore_index,
                             double label_smoothing);
Status diopiNLLLoss(Context, Output out, Input x, Input target, Input weight, Total total, Int ignore_index);
Status diopiNLLLossV2(Context, Output out, Output total_weight, Input x, Input target, Input weight, Total total,
                      Int ignore_index);
Status diopiSigmoidFocalLoss(Context, Output out, Input inputs, Input targets, float alpha, float gamma, Total total);
Status diopiMSELossBackward(Context, Output of_x, Input gradient, Input x, Input target, Total total);
Status diopiSmoothL1LossBackward(Context, Output of_x, Input gradient, Input x, Input target, Total total, double beta);
Status diopiBCELossBackward(Context, Output of_x, Input gradient, Input x, Input target, Input weight, Total total);
Status diopiBCEWithLogitsBackward(Context, Output of_x, Input gradient, Input x, Input target, Input weight,
                                  Input pos_weight, Total total);
Status diopiCrossEntropyLossBackward(Context, Output of_x, Input gradient, Input x, Input target, Input weight,
                                     Total total, Int ignore_index, double label_smoothing);
Status diopiNLLLossBackward(Context, Output of_x, Input gradient, Input x, Input target, Input weight, Total total,
                            Int ignore_index);
Status diopiNLLLossV2Backward(Context, Output of_x, Input gradient, Input x, Input target, Input weight,
                              Input total_weight, Total total, Int ignore_index);
Status diopiSigmoidFocalLossBackward(Context, Input gradient, Input x, Input target, Output of_x, float gamma,
                                     float alpha, Total total);
Status diopiCTCLoss(Context, Output out, Output losses, Output saved, Input log_probs, Input targets,
                    Input input_lengths, Input target_lengths, Int blank, Total total, bool zero_infinity);
Status diopiCTCLossBackward(Context, Output out, Input gradient, Input log_probs, Input targets, Input input_lengths,
                            Input target_lengths, Input losses, Input saved, Int blank, Total total,
                            bool zero_infinity);

// Normalisation

Status diopiLayerNorm(Context, Output out, Output mean, Output inverse_std, Input x, Input weight, Input bias,
                      Sizes shape, double eps);
Status diopiLayerNormBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                              Input weight, Input bias, Input mean, Input inverse_std, Sizes shape);
Status diopiLayerNormGB(Context, Output out, Output mean, Output inverse_std, Input x, Input weight, Input bias,
                        double eps, Int first_axis);
Status diopiLayerNormGBBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                                Input weight, Input bias, Input mean, Input inverse_std, Int first_axis);
Status diopiRMSNorm(Context, Output out, Output inverse_rms, Input x, Sizes shape, Input weight, Input bias,
                    double eps);
Status diopiRMSNormBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                            Input weight, Input bias, Input inverse_rms, Sizes shape, double eps);
Status diopiGroupNorm(Context, Output out, Output mean, Output inverse_std, Input x, Input weight, Input bias,
                      Int num_groups, double eps);
Status diopiGroupNormBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                              Input weight, Input mean, Input inverse_std, Int num_groups);
Status diopiInstanceNorm(Context, Output out, Input x, Int axis, Input scale, Input bias, double eps);
Status diopiInstanceNormBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                                 Input scale, Input bias, Int axis, double eps);
Status diopiBatchNorm(Context, Output out, Output mean, Output inverse_std, Input x, Input weight, Input bias,
                      InOut running_mean, InOut running_var, bool training, double momentum, double eps);
Status diopiBatchNormBackward(Context, Output of_x, Output of_weight, Output of_bias, Input gradient, Input x,
                              Input weight, Input running_mean, Input running_var, Input mean, Input inverse_std,
                              bool training, double eps);
Status diopiBatchNormStats(Context, Output mean, Output inverse_std, Input x, double eps);
Status diopiBatchNormGatherStatsWithCounts(Context, Output mean, Output inverse_std, Input x, Input mean_all,
                                           Input invstd_all, InOut running_mean, InOut running_var, float momentum,
                                           float eps, Input counts);
Status diopiBatchNormElemt(Context, Output out, Input x, Input weight, Input bias, Input mean, Input inverse_std,
                           float eps);
Status diopiBatchNormBackwardReduce(Context, Output sum_dy, Output sum_dy_xmu, Output of_weight, Output of_bias,
                                    Input gradient, Input x, Input mean, Input inverse_std, Input weight, bool wants_x,
                                    bool wants_weight, bool wants_bias);
Status diopiBatchNormBackwardElemt(Context, Output of_x, Input gradient, Input x, Input mean, Input inverse_std,
                                   Input weight, Input sum_dy, Input sum_dy_xmu, Input count);
Status diopiNormalize(Context, Output out, Input x, float p, Int axis, double eps);
Status diopiNormalizeBackward(Context, Output of_x, Input gradient, Input x, float p, Int axis, double eps);

// Random numbers

Status diopiRandomInp(Context, Output x, Int from, const Int* to, Generator generator);
Status diopiUniformInp(Context, Output x, double from, double to, Generator generator);
Status diopiNormal(Context, Output out, double mean, double std, Generator generator);
Status diopiNormalInp(Context, Output x, double mean, double std, Generator generator);
Status diopiNormalTensorScalar(Context, Output out, Input mean, double std, Generator generator);
Status diopiNormalScalarTensor(Context, Output out, double mean, Input std, Generator generator);
Status diopiNormalTensor(Context, Output out, Input mean, Input std, Generator generator);
Status diopiBernoulli(Context, Output out, Input x, Generator generator);
Status diopiBernoulliInp(Context, InOut x, Generator generator);
Status diopiBernoulliScalar(Context, Output out, double p, Generator generator);
Status diopiRandperm(Context, Output out, Int n, Generator generator);
Status diopiMultinomial(Context, Output out, Input x, Int num_samples, bool replacement, Generator generator);
Status diopiDropout(Context, Output out, Output mask, Input x, double p, bool train, Generator generator);
Status diopiDropoutInp(Context, InOut x, Output mask, double p, bool train, Generator generator);

// Optimiser steps

Status diopiSgd(Context, InOut param, Input gradient, InOut buf, double lr, double momentum, double dampening,
                double weight_decay, bool nesterov);
Status diopiAdam(Context, InOut param, Input gradient, InOut exp_avg, InOut exp_avg_sq, InOut max_exp_avg_sq, float lr,
                 float beta1, float beta2, float eps, float weight_decay, Int step, bool amsgrad);
decltype(diopiAdam) diopiAdamW;
Status diopiFusedAdamW(Context, InOuts params, Inputs grads, InOuts exp_avgs, InOuts exp_avg_sqs,
                       InOuts max_exp_avg_sqs, Inputs state_steps, Int count, double lr, double beta1, double beta2,
                       double eps, double weight_decay, bool amsgrad, bool maximize);
Status diopiAdadelta(Context, InOut param, Input gradient, InOut square_avg, InOut acc_delta, float lr, float rho,
                     float eps, float weight_decay);
Status diopiRmsprop(Context, InOut param, Input gradient, InOut square_avg, InOut grad_avg, InOut momentum_buf,
                    float lr, float alpha, float eps, float weight_decay, float momentum, bool centered);
Status diopiClipGradNorm(Context, double* out, InOuts grads, Int count, double max_norm, double norm_type,
                         bool error_if_nonfinite);

// Attention

Status diopiRotaryEmbedding(Context, Output out, Input x, Input cos, Input sin, bool conj, bool interleaved);
Status diopiRotaryEmbeddingV2(Context, InOut query, InOut key, Input cos, Input sin, Int axis);
Status diopiMultiHeadAttention(Context, Input q, Input k, Input v, double dropout, bool is_causal, bool debugs,
                               double scale, Output out, Output log_sums, Generator generator, Output debug_mask);
Status diopiMultiHeadAttentionBackward(Context, Input gradient, Input q, Input k, Input v, Input result, Input log_sums,
                                       double dropout, bool is_causal, Generator generator, double scale, Output of_q,
                                       Output of_k, Output of_v);
Status diopiFlashAttention(Context, Output out, Output log_sums, Generator generator, Input q, Input k, Input v,
                           Input slopes, float dropout, float scale, bool is_causal, std::int32_t before,
                           std::int32_t after);
Status diopiFlashAttentionBackward(Context, Output of_q, Output of_k, Output of_v, Input gradient, Generator generator,
                                   Input q, Input k, Input v, Input slopes, Input result, Input log_sums, float dropout,
                                   float scale, bool is_causal, std::int32_t before, std::int32_t after);
Status diopiCustomizedFlashAttention(Context, Output out, Fresh dropout_mask, Fresh softmax_max, Fresh softmax_sum,
                                     Fresh softmax_out, Generator generator, Input q, Input k, Input v, Input slopes,
                                     Input attention_mask, float dropout, float scale, bool is_causal,
                                     std::int32_t before, std::int32_t after, std::int32_t heads, Text layout);
Status diopiCustomizedFlashAttentionBackward(Context, Output of_q, Output of_k, Output of_v, Input gradient, Input q,
                                             Input k, Input v, Input slopes, Input result, Input attention_mask,
                                             Input dropout_mask, Input softmax_max, Input softmax_sum,
                                             Input softmax_out, float dropout, float scale, bool is_causal,
                                             std::int32_t before, std::int32_t after, std::int32_t heads, Text layout);
Status diopiMultiHeadAttentionVarLen(Context, Input q, Input k, Input v, Input query_bounds, Input key_bounds,
                                     Int longest_query, Int longest_key, double dropout, bool is_causal, bool debugs,
                                     double scale, Output out, Output log_sums, Generator generator, Output debug_mask);
Status diopiMultiHeadAttentionVarLenBackward(Context, Input gradient, Input q, Input k, Input v, Input result,
                                             Input log_sums, Input query_bounds, Input key_bounds, Int longest_query,
                                             Int longest_key, double dropout, bool is_causal, Generator generator,
                                             double scale, Output of_q, Output of_k, Output of_v);
Status diopiFlashAttentionVarLen(Context, Output out, Output log_sums, Generator generator, Input q, Input k, Input v,
                                 Input query_bounds, Input key_bounds, Input slopes, std::int32_t longest_query,
                                 std::int32_t longest_key, float dropout, float scale, bool is_causal,
                                 std::int32_t before, std::int32_t after);
Status diopiFlashAttentionVarLenBackward(Context, Output of_q, Output of_k, Output of_v, Input gradient,
                                         Generator generator, Input q, Input k, Input v, Input query_bounds,
                                         Input key_bounds, Input slopes, Input result, Input log_sums,
                                         std::int32_t longest_query, std::int32_t longest_key, float dropout,
                                         float scale, bool is_causal, std::int32_t before, std::int32_t after);
Status diopiCustomizedFlashAttentionVarLen(Context, Output out, Fresh dropout_mask, Fresh softmax_max,
                                           Fresh softmax_sum, Fresh softmax_out, Generator generator, Input q, Input k,
                                           Input v, Sizes query_bounds, Sizes key_bounds, Input slopes,
                                           Input attention_mask, std::int32_t longest_query, std::int32_t longest_key,
                                           float dropout, float scale, bool is_causal, std::int32_t before,
                                           std::int32_t after);
Status diopiCustomizedFlashAttentionVarLenBackward(Context, Output of_q, Output of_k, Output of_v, Input gradient,
                                                   Input q, Input k, Input v, Sizes query_bounds, Sizes key_bounds,
                                                   Input slopes, Input result, Input attention_mask, Input dropout_mask,
                                                   Input softmax_max, Input softmax_sum, Input softmax_out,
                                                   std::int32_t longest_query, std::int32_t longest_key, float dropout,
                                                   float scale, bool is_causal, std::int32_t before,
                                                   std::int32_t after);

// Inference servers

Status diopiApplyPenalty(Context, InOut logits, Input presence, Input frequency, Input tokens, Input counts,
                         Input bounds, std::int32_t longest);
Status diopiApplyPenaltyV2(Context, InOut logits, Input presence, Input frequency, Input repetition, Input places,
                           Input counts);
Status diopiContextAttentionInference(Context, InOut out, Input q, Input k, Input v, Input starts, Input lengths,
                                      std::int32_t longest);
Status diopiTokenAttentionInference(Context, InOut scores, Input q, Input k, Input slots, Input starts, Input lengths,
                                    std::int32_t longest);
Status diopiTokenSoftmaxReduceVInference(Context, Output out, Input scores, Input v, Input slots, Input starts,
                                         Input lengths, std::int32_t longest, std::int32_t spare_slot);
Status diopiPromptFlashAttention(Context, Output out, Input q, Input k, Input v, Input mask, Sizes lengths, Int longest,
                                 Int heads, Int key_heads, Int width);
Status diopiPagedAttention(Context, Output out, Input q, Input k, Input v, Input mask, Sizes lengths, Int heads,
                           Int key_heads, Int width, Input blocks, Int block_size);
}

}  // namespace onefold::diopi
